//! Keeps one thread awake for a moment after a reply, since requests come in bursts.
//!
//! Waking a halted processor for each request, above all in a virtual machine, can cost more than
//! the request. So a thread spins until the next one: freely in a long burst, where that is nearly
//! sure to come, and otherwise for a 200th of the time at most, so that a reader who polls costs
//! little. It yields to any thread that wants its processor, and an idle mount uses none.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use parking_lot::Mutex;

/// How long a long burst may pause: enough for a reader to take a megabyte, and fault in the next.
const LONG_BURST_SPIN: Duration = Duration::from_micros(600);
const SHORT_BURST_SPIN: Duration = Duration::from_micros(150);
/// The kernel wakes a sleeping thread for each request. If that runs on the reader's processor,
/// where the reader's buffer is warm, it takes the request within this time, and is the better one.
const HEAD_START: Duration = Duration::from_micros(15);
/// Replies that are further apart belong to different bursts.
const BURST_GAP: Duration = Duration::from_millis(2);
const LONG_BURST: u32 = 32;
const SHARE_OF_TIME: u32 = 200;
const MAX_ALLOWANCE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Spinner {
    device: OnceLock<OwnedFd>,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    last_reply: Option<Instant>,
    /// The replies of the current burst.
    burst: u32,
    /// How long may be spent spinning in short bursts.
    allowance: Duration,
    is_spinning: bool,
}

impl Account {
    /// Notes a reply, and says whether its thread is to spin.
    fn begin(&mut self, now: Instant) -> bool {
        let last = self.last_reply.replace(now);
        let gap = last.map_or(Duration::MAX, |last| now.saturating_duration_since(last));
        self.burst = if gap > BURST_GAP { 1 } else { self.burst.saturating_add(1) };
        self.allowance = self.allowance.saturating_add(gap / SHARE_OF_TIME).min(MAX_ALLOWANCE);
        let can_pay = self.burst >= LONG_BURST || self.allowance >= SHORT_BURST_SPIN;
        let begins = can_pay && !self.is_spinning;
        self.is_spinning |= begins;
        begins
    }

    /// When to stop waiting for the next request, as the replies so far have it.
    fn deadline(&self) -> Option<Instant> {
        let spin = if self.burst >= LONG_BURST { LONG_BURST_SPIN } else { SHORT_BURST_SPIN };
        self.last_reply.map(|last| last + spin)
    }

    fn end(&mut self, spent: Duration) {
        self.is_spinning = false;
        if self.burst < LONG_BURST {
            self.allowance = self.allowance.saturating_sub(spent);
        }
    }
}

impl Spinner {
    pub fn start(&self, device: impl AsFd) -> std::io::Result<()> {
        let device = device.as_fd().try_clone_to_owned()?;
        self.device.get_or_init(|| device);
        Ok(())
    }

    /// Returns when a request is left waiting, or the burst has ended.
    pub fn after_reply(&self) {
        let start = Instant::now();
        let Some(device) = self.device.get() else { return };
        if !self.account.lock().begin(start) {
            return;
        }
        self.spin(device);
        self.account.lock().end(start.elapsed());
    }

    fn spin(&self, device: &OwnedFd) {
        let mut deadline = self.account.lock().deadline();
        let mut was_waiting = false;
        loop {
            yield_for(HEAD_START);
            let now = Instant::now();
            if Some(now) > deadline {
                deadline = self.account.lock().deadline();
            }
            let is_waiting =
                poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], 0u8) != Ok(0);
            if Some(now) > deadline || is_waiting && was_waiting {
                return;
            }
            was_waiting = is_waiting;
        }
    }
}

fn yield_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        std::thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long is spun in ten seconds of replies that are `gap` apart, if each spin is in vain.
    fn spun(gap: Duration) -> Duration {
        let (mut account, start) = (Account::default(), Instant::now());
        let mut total = Duration::ZERO;
        for reply in 0..(10_000_000 / gap.as_micros()) as u32 {
            if account.begin(start + gap * reply) {
                let spin = account.deadline().unwrap() - (start + gap * reply);
                account.end(spin);
                total += spin;
            }
        }
        total
    }

    #[test]
    fn a_reader_who_polls_costs_a_200th_of_the_time() {
        let spun = spun(Duration::from_millis(5));
        assert!((50..=60).contains(&spun.as_millis()), "{spun:?}");
    }

    #[test]
    fn every_reply_of_a_long_burst_is_followed_by_a_spin() {
        let wanted = SHORT_BURST_SPIN * 31 + LONG_BURST_SPIN * (10_000 - 31);
        assert_eq!(spun(Duration::from_millis(1)), wanted);
    }
}
