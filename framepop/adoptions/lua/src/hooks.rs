//! Works out from Lua's hook what has happened to the stack.
//!
//! The hook tells of calls, returns and lines. The rest shows only at the next event: a resume, a
//! yield or a coroutine's end because it comes from another thread, and an error because the frame
//! that runs is not the one that was on top.

use std::cell::RefCell;
use std::rc::Rc;

use framepop::Reason;
use mlua::debug::{Debug, DebugEvent};
use mlua::{AnyUserData, Function, HookTriggers, Lua, Result, Table, Thread, Value, VmState};

use crate::session::{Activation, Address, Parked, Session};

pub struct Hooks {
    pub session: Session,
    main: Thread,
    /// The coroutines that are on the session's stack, each with the depth of its root.
    resumed: Vec<(Thread, usize)>,
    /// The depths of the native frames on the session's stack, and perhaps some that have gone.
    natives: Vec<usize>,
    /// The [`Parked`] of each coroutine that has yielded. Its keys are weak.
    parked: Table,
    /// Those of its keys that were [awaited](Parked::is_awaited) when they yielded.
    awaited: Table,
    /// The address of `coroutine.close`.
    close: Option<Address>,
    /// Whether the running thread has the line hook, if that is known.
    has_lines: Option<bool>,
}

impl Hooks {
    pub fn install(lua: &Lua, session: Session) -> Result<Rc<RefCell<Self>>> {
        let library = lua.globals().get::<Option<Table>>("coroutine")?;
        let close = library.map(|library| library.get::<Function>("close")).transpose()?;
        let hooks = Rc::new(RefCell::new(Self {
            session,
            main: lua.current_thread(),
            resumed: Vec::new(),
            natives: Vec::new(),
            parked: weak_table(lua)?,
            awaited: weak_table(lua)?,
            close: close.map(|close| close.to_pointer()),
            has_lines: None,
        }));
        set_hook(lua, hooks.clone(), false)?;
        Ok(hooks)
    }

    /// Nothing is running any more.
    pub fn return_to_host(&mut self, lua: &Lua) -> Result<()> {
        self.switch_to(lua, self.main.clone())?;
        self.session.remove(0, Reason::Unwound);
        Ok(())
    }

    /// Returns whether the thread needs the line hook, if that has to change.
    fn on_event(&mut self, lua: &Lua, debug: &Debug) -> Result<Option<bool>> {
        match debug.event() {
            DebugEvent::Line => self.session.reach(debug.current_line().unwrap_or(0)),
            DebugEvent::Call => {
                self.catch_up(lua, lua.inspect_stack(1, address), 1)?;
                self.push(debug);
            }
            DebugEvent::TailCall => {
                self.pop(Reason::TailCall);
                self.push(debug);
            }
            DebugEvent::Ret => {
                let function = Some(address(debug));
                self.catch_up(lua, function, 0)?;
                if function == self.close {
                    self.notice_closed()?;
                }
                self.pop(Reason::Returned);
            }
            DebugEvent::Count | DebugEvent::Unknown(_) => {}
        }
        let needs_lines = self.session.needs_lines();
        Ok(needs_lines.filter(|&needed| self.has_lines.replace(needed) != Some(needed)))
    }

    /// Lua says that the frame at `level`, which should be on top, runs `function`.
    fn catch_up(&mut self, lua: &Lua, function: Option<Address>, level: usize) -> Result<()> {
        // Only a native function resumes, yields or catches an error.
        let top = self.session.stack.last();
        if top.is_some_and(|top| top.code().is_some() && top.function() == function) {
            return Ok(());
        }
        let thread = lua.current_thread();
        if thread != *self.running() {
            self.switch_to(lua, thread)?;
        }
        let kept = match function {
            Some(function) => self.find_catcher(lua, function, level).map(|depth| depth + 1),
            None => Some(self.floor()),
        };
        kept.inspect(|&kept| self.session.remove(kept, Reason::Unwound));
        Ok(())
    }

    fn running(&self) -> &Thread {
        self.resumed.last().map_or(&self.main, |(thread, _)| thread)
    }

    /// The depth of the running thread's first frame.
    fn floor(&self) -> usize {
        self.resumed.last().map_or(0, |(_, root)| root + 1)
    }

    fn push(&mut self, debug: &Debug) {
        let (function, code) = (address(debug), self.session.chunks.code(&debug.source()));
        self.session.stack.push(Activation::Call { function, code });
        self.index_natives(self.session.stack.len() - 1);
    }

    fn pop(&mut self, reason: Reason) {
        let top = self.session.stack.len().saturating_sub(1);
        self.session.remove(top.max(self.floor()), reason);
    }

    /// The frames from `depth` up are new.
    fn index_natives(&mut self, depth: usize) {
        let stack = &self.session.stack;
        self.natives.truncate(self.natives.partition_point(|&native| native < depth));
        self.natives.extend((depth..stack.len()).filter(|&depth| stack[depth].code().is_none()));
    }

    fn switch_to(&mut self, lua: &Lua, thread: Thread) -> Result<()> {
        self.has_lines = None;
        // A thread is "normal" while it waits for one that it has resumed.
        while let Some((left, root)) =
            self.resumed.pop_if(|(it, _)| *it != thread && !it.is_normal())
        {
            if left.is_resumable() {
                let parked = self.session.suspend(root);
                self.awaited.raw_set(&left, parked.is_awaited().then_some(true))?;
                self.parked.raw_set(&left, lua.create_any_userdata(parked)?)?;
            } else {
                // If it returned, only its root is left, whose reason nobody hears.
                self.session.remove(root, Reason::Unwound);
            }
        }
        if thread != *self.running() {
            let root = self.resume(&thread)?;
            self.resumed.push((thread, root));
        }
        Ok(())
    }

    fn resume(&mut self, thread: &Thread) -> Result<usize> {
        let parked = self.parked.raw_get::<Option<AnyUserData>>(thread)?;
        self.parked.raw_set(thread, Value::Nil)?;
        self.awaited.raw_set(thread, Value::Nil)?;
        let parked = parked.map_or(Ok(Parked::default()), |parked| parked.take())?;
        let root = self.session.resume(parked);
        self.index_natives(root);
        Ok(root)
    }

    /// The depth of the frame at `level`, if that is a native one that has caught an error.
    ///
    /// Its function is not enough to tell it by, as in `pcall(pcall)`. But walking Lua's stack is
    /// slow, so that is done only for a function that is somewhere below the top.
    fn find_catcher(&self, lua: &Lua, function: Address, level: usize) -> Option<usize> {
        let (stack, floor) = (&self.session.stack, self.floor());
        let exists = |depth: usize| lua.inspect_stack(level + depth - floor, |_| ()).is_some();
        (self.natives.iter().rev().copied())
            .take_while(|&depth| depth >= floor)
            .filter(|&depth| depth + 1 < stack.len() && stack[depth].function() == Some(function))
            .find(|&depth| exists(depth))
            .filter(|&depth| !exists(depth + 1))
    }

    /// A coroutine with nothing to clean up is closed with no event of its own.
    fn notice_closed(&mut self) -> Result<()> {
        let awaited = self.awaited.pairs::<Thread, bool>().collect::<Result<Vec<_>>>()?;
        for (thread, _) in awaited.iter().filter(|(thread, _)| !thread.is_resumable()) {
            let root = self.resume(thread)?;
            self.session.remove(root, Reason::Unwound);
        }
        Ok(())
    }
}

/// Applies to the running thread, and to those that it goes on to create.
fn set_hook(lua: &Lua, hooks: Rc<RefCell<Hooks>>, every_line: bool) -> Result<()> {
    let triggers = HookTriggers { every_line, ..HookTriggers::ON_CALLS.on_returns() };
    lua.set_global_hook(triggers, move |lua, debug| {
        let stopped = |_| mlua::Error::runtime("no Lua code can run while the session is in use");
        let change = hooks.try_borrow_mut().map_err(stopped)?.on_event(lua, debug)?;
        if let Some(every_line) = change {
            set_hook(lua, hooks.clone(), every_line)?;
        }
        Ok(VmState::Continue)
    })
}

fn address(frame: &Debug) -> Address {
    frame.function().to_pointer()
}

fn weak_table(lua: &Lua) -> Result<Table> {
    let table = lua.create_table()?;
    table.set_metatable(Some(lua.create_table_from([("__mode", "k")])?))?;
    Ok(table)
}
