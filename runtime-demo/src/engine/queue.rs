//! The targets that wait for the compiler. The one that has lately run most goes first.

use std::time::{Duration, Instant};

use super::jit::Target;

/// A loop that has not run for this long has probably ended, and then OSR code is of no use.
const STALE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Queue {
    /// Oldest first.
    requests: Vec<Request>,
}

struct Request {
    target: Target,
    /// Its count of work when the queue last looked, and when that last grew.
    work: u64,
    last_ran: Instant,
    /// The work since then, and half of what this was before.
    heat: u64,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// `work` is a count that grows as the target is interpreted.
    pub fn push(&mut self, target: Target, work: u64, now: Instant) {
        self.requests.push(Request { target, work, last_ran: now, heat: 0 });
    }

    /// Takes the hottest target, and also the stale ones.
    pub fn pop(
        &mut self,
        work: impl Fn(Target) -> u64,
        now: Instant,
    ) -> (Option<Target>, Vec<Target>) {
        for request in &mut self.requests {
            let before = std::mem::replace(&mut request.work, work(request.target));
            let recent = request.work.saturating_sub(before);
            request.heat = request.heat / 2 + recent;
            if recent > 0 {
                request.last_ran = now;
            }
        }
        let is_stale = |it: &mut Request| it.target.osr.is_some() && now - it.last_ran > STALE;
        let stale = self.requests.extract_if(.., is_stale).map(|it| it.target).collect();
        let hottest = (0..self.requests.len()).rev().max_by_key(|&index| self.requests[index].heat);
        (hottest.map(|index| self.requests.remove(index).target), stale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytecode::MethodId;

    fn method(id: u32) -> Target {
        Target { method: MethodId(id), osr: None }
    }

    fn osr(id: u32) -> Target {
        Target { osr: Some(0), ..method(id) }
    }

    fn queue_of(targets: &[Target], now: Instant) -> Queue {
        let mut queue = Queue::default();
        targets.iter().for_each(|&target| queue.push(target, 0, now));
        queue
    }

    #[test]
    fn the_target_that_has_run_most_goes_first_and_equals_keep_their_order() {
        let now = Instant::now();
        let mut queue = queue_of(&[method(0), method(1), osr(2), method(3)], now);
        let work = |target: Target| [0, 0, 50, 900][target.method.index()];
        let order = [(); 4].map(|()| queue.pop(work, now).0.unwrap());
        assert_eq!(order, [method(3), osr(2), method(0), method(1)]);
    }

    #[test]
    fn a_loop_that_has_stopped_running_is_dropped_and_a_method_is_not() {
        let now = Instant::now();
        let mut queue = queue_of(&[osr(0), method(0), osr(1)], now);
        let (work, later) = (|target: Target| target.method.0.into(), now + 2 * STALE);
        assert_eq!(queue.pop(work, later), (Some(osr(1)), vec![osr(0)]));
        assert_eq!(queue.pop(work, later), (Some(method(0)), vec![]));
    }
}
