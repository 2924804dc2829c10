//! Waits that are stuck: reporting those that may yet end, and refusing those that a fork has doomed.

use std::fmt;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Core, Locked, entered};
use crate::node::{Activity, Flags, Header, OsThread, Remote, Site, os_thread};
use crate::registry::Registry;
use crate::report::{Kind, Late, Origin, Reason, Wait};
use crate::sync::{Bell, Deadline, abort_on_panic, stderr, timer};

/// How long an untimed wait lasts before it reports itself, unless the world has a hook.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

impl Core {
    /// When a wait that begins now is to be reported. One with a deadline reports itself by failing.
    pub(crate) fn patience(&self, deadline: &Deadline) -> Deadline {
        match &self.settings.on_late {
            Some((threshold, _)) => Deadline::after(*threshold).started(),
            None if deadline.remaining().is_none() => {
                Deadline::after(self.settings.patience).started()
            }
            None => Deadline::after(Duration::MAX),
        }
    }

    /// Tells the world's hook, or else standard error. The lock must not be held.
    pub(crate) fn report<'r>(
        &self,
        wait: Wait<'_>,
        waited: Duration,
        reason: Reason<'_>,
        threads: impl Iterator<Item = &'r Remote>,
    ) {
        let mut threads = threads.map(|thread| thread as &Remote);
        let late = Late { threads: &mut threads, waited, wait, reason };
        match &self.settings.on_late {
            Some((_, hook)) => hook(late),
            None => print(&late),
        }
    }

    /// Waits for a request to end, by calling `sleep`, which says whether it has. The wait is reported if
    /// only the waiter can end it, or if the waiter is a task that is held. `parked` is a waiter that
    /// holds apply to.
    pub(super) fn watch(
        &self,
        wait: Wait<'_>,
        parked: Option<&Header>,
        deadline: &Deadline,
        mut sleep: impl FnMut(&Deadline) -> bool,
    ) {
        let is_task = parked.is_some_and(|it| it.local.flags.get().has_any(Flags::TASK));
        let culprit = || {
            let registry = self.lock();
            let own = registry.obstacles(parked).find(Origin::is_callers);
            let hold = registry.obstacles(parked).find(|it| is_task && it.kind != Kind::Stop);
            hold.map(Reason::Worker).or(own.map(Reason::Own))
        };
        if (is_task || os_thread::may_have_request()) && deadline.remaining().is_none() {
            let (start, mut patience) = (Instant::now(), self.patience(deadline));
            loop {
                if sleep(&patience) {
                    return;
                }
                if let Some(reason) = culprit() {
                    // The waiter is still marked as parked, or is in the queue.
                    abort_on_panic(|| self.report(wait, start.elapsed(), reason, iter::empty()));
                } else if is_task {
                    // A hold may come later, while a long stop keeps it parked.
                    patience = Deadline::after(PATIENCE);
                    continue;
                }
                break;
            }
        }
        sleep(deadline);
    }

    /// Has the timer report a wait that cannot look up by itself, unless the result is dropped in time.
    pub(crate) fn watch_from_timer(
        &self,
        waiter: &Remote,
        site: Site,
        what: &'static str,
    ) -> Arc<()> {
        let (waiting, start) = (Arc::new(()), Instant::now());
        let (core, waiter, witness) = (self.share(), waiter.clone(), Arc::downgrade(&waiting));
        timer::start(move || {
            let (is_waiting, waited) = (witness.strong_count() > 0, start.elapsed());
            let is_due = is_waiting && waited >= core.settings.threshold();
            if is_due {
                let wait = Wait { waiter: Some(waiter.header()), site, label: None };
                core.report(wait, waited, Reason::Other(format_args!("{what}")), iter::empty());
            }
            is_waiting && !is_due
        });
        waiting
    }

    /// Blocks until the end of a stop or handshake has made `is_over` true.
    pub(super) fn wait_out(&self, wait: Wait<'_>, is_over: impl Fn(&Registry) -> bool) {
        let registry = self.lock();
        if !is_over(&registry) {
            drop(expect_no_lost_request(registry, None, wait.site));
            let bell: &Bell = &self.changed;
            let sleep = |until: &Deadline| is_over(&self.wait(self.lock(), bell, until, &is_over));
            self.watch(wait, None, &Deadline::after(Duration::MAX), sleep);
        }
    }
}

fn print(late: &Late<'_>) {
    stderr::print(format_args!("suspend-point: {late}\n"));
}

/// [`current::report_wait`](crate::current::report_wait).
pub(crate) fn report_other(waited: Duration, site: Site, text: fmt::Arguments<'_>) -> bool {
    entered::with(|me| {
        // SAFETY: the activity that was given this core is going on, and borrows it.
        let core = Activity::world().map(|core| unsafe { core.cast::<Core>().as_ref() });
        let core = core.or(me.map(|me| me.core()));
        let wait = Wait { waiter: me.map(|me| me.header()), site, label: None };
        let reason = Reason::Other(text);
        let is_due = waited >= core.map_or(PATIENCE, |core| core.settings.threshold());
        match core {
            _ if !is_due => {}
            // The hook could switch to the fiber that has the activity, and end it.
            Some(core) => core.share().report(wait, waited, reason, iter::empty()),
            None => print(&Late { threads: &mut iter::empty(), waited, wait, reason }),
        }
        is_due
    })
}

/// Panics if a waiter would wait for a request that a plain fork has left behind.
pub(super) fn expect_no_lost_request<'a>(
    registry: Locked<'a>,
    parked: Option<&Header>,
    site: Site,
) -> Locked<'a> {
    if OsThread::forks() > 0 && registry.has_lost_obstacle(parked) {
        drop(registry);
        lost_in_fork(format_args!("the call at {site} would wait for a request whose thread"));
    }
    registry
}

#[cold]
pub(super) fn lost_in_fork(subject: fmt::Arguments<'_>) -> ! {
    panic!(
        "{subject} stayed in the parent of a plain `fork`: fork through `Request::fork`, which leaves the child a working world"
    )
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};
    use std::{env, thread};

    use super::*;
    use crate::engine::{Owner, Settings, Terms};
    use crate::node::{Demands, Mode};

    /// No public setting shortens the default's wait, so this builds its world by hand.
    #[test]
    #[cfg_attr(any(miri, not(target_arch = "x86_64")), ignore = "it starts a process")]
    fn with_no_hook_an_untimed_wait_reports_itself_on_standard_error() {
        const IS_CHILD: &str = "SUSPEND_POINT_TEST_IS_ALONE";
        if env::var_os(IS_CHILD).is_some() {
            let core = Core::new(Settings { patience: Duration::ZERO, ..Settings::new() });
            let late = core.attach("late".into(), ());
            // SAFETY: this is the only handle.
            unsafe { Owner::new(late.node()) }.switch(Mode::Cooperative);
            // A stopped thread may have this lock.
            let _locked = std::io::stderr().lock();
            thread::scope(|scope| {
                scope.spawn(|| {
                    for (label, timeout) in
                        [("timed", Duration::from_millis(5)), ("untimed", Duration::MAX)]
                    {
                        let wait = Wait {
                            waiter: None,
                            site: std::panic::Location::caller(),
                            label: Some(label),
                        };
                        let terms = Terms {
                            kind: Kind::Stop,
                            deadline: &Deadline::after(timeout),
                            wait,
                            is_handed_over: false,
                        };
                        _ = core.gather(iter::once(&late), &terms, |it| {
                            it.record().yields_to(Demands::STOP)
                        });
                    }
                });
                thread::sleep(Duration::from_secs(60));
                std::process::abort();
            });
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap()]).env(IS_CHILD, "1");
        let mut child = child.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let lines = [(); 2].map(|()| lines.next().expect("nothing was reported").unwrap());
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(
            lines[0].starts_with("suspend-point: ") && lines[0].contains("\"untimed\""),
            "{lines:?}"
        );
        assert!(lines[1].contains("\"late\""), "{lines:?}");
    }
}
