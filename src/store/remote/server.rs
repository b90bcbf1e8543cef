//! When a request to one server is tried again, and when it is given up.
//!
//! One call into the tree can need hundreds of requests, and must still fail within a minute. So
//! once a request has been given up, those that follow it get little patience for a while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::client::Client;
use super::fault::{Attempt, Fault};
use super::throttle::{MAX_PAUSE, Permit, Throttle};
use super::traffic;
use crate::base::{Error, Kind, Result, error};

/// No attempt starts later than this after the first.
pub const PATIENCE: Duration = Duration::from_secs(25);
/// The same, where the server has said how long to wait.
const PATIENCE_WHEN_ASKED: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// How long after a request was given up others are tried only twice.
const IMPATIENCE: Duration = Duration::from_secs(5);
/// After this many time-outs in a row, nothing is asked during that time.
const MOST_TIME_OUTS: u32 = 3;
/// How long a time-out also answers those who were lined up behind it for the same address.
const SHARED_FOR: Duration = Duration::from_millis(250);

pub struct Server {
    /// `None` when offline.
    client: Option<Client>,
    throttle: Arc<Throttle>,
    patience: Duration,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    /// Until it has, a failure to connect more likely means a wrong URL than an outage.
    has_answered: bool,
    gave_up_at: Option<Instant>,
    time_outs: u32,
    silent: HashMap<String, (Instant, Error)>,
}

impl Health {
    fn is_impatient(&self) -> bool {
        self.gave_up_at.is_some_and(|time| time.elapsed() < IMPATIENCE)
    }
}

/// The attempts at one request.
struct Attempts {
    start: Instant,
    latest_start: Instant,
    failed: u32,
    is_impatient: bool,
}

impl Server {
    pub fn new(client: Option<Client>, throttle: Arc<Throttle>, patience: Duration) -> Self {
        Self { client, throttle, patience, health: Mutex::default() }
    }

    /// Makes attempts until one succeeds or patience ends. `address` names it in `cdffs status`.
    pub fn ask<T>(&self, address: &str, attempt: impl FnMut(&Client) -> Attempt<T>) -> Result<T> {
        self.repeat(address, attempt).inspect_err(|error| {
            if !error.is_missing() {
                traffic::note_failure(address, &error.message);
            }
        })
    }

    fn repeat<T>(
        &self,
        address: &str,
        mut attempt: impl FnMut(&Client) -> Attempt<T>,
    ) -> Result<T> {
        let Some(client) = &self.client else {
            return Err(error!(Io, "it is not in the cache, and --offline asks for nothing"));
        };
        if let Some(error) = self.recent_time_out(address) {
            return Err(error);
        }
        let (start, is_impatient) = (Instant::now(), self.health.lock().is_impatient());
        let mut attempts = Attempts { start, latest_start: start, failed: 0, is_impatient };
        loop {
            let permit = self.acquire(&attempts)?;
            attempts.latest_start = permit.granted_at;
            traffic::counters().retries += u64::from(attempts.failed > 0);
            let fault = match attempt(client) {
                Ok(value) => {
                    let mut health = self.health.lock();
                    (health.has_answered, health.time_outs) = (true, 0);
                    return Ok(value);
                }
                Err(fault) => fault,
            };
            if let Fault::Overloaded { cause, retry_after } = &fault {
                permit.slow_down(cause, *retry_after);
            }
            drop(permit);
            attempts.failed += 1;
            let was_silent =
                matches!(fault, Fault::Silent(_)) && attempts.latest_start.elapsed() > MAX_PAUSE;
            let pause = self.pause_after(fault, &attempts);
            if was_silent && let Err(error) = &pause {
                self.health.lock().silent.insert(address.into(), (Instant::now(), error.clone()));
            }
            std::thread::sleep(pause?);
        }
    }

    fn recent_time_out(&self, address: &str) -> Option<Error> {
        let mut health = self.health.lock();
        health.silent.retain(|_, (time, _)| time.elapsed() < SHARED_FOR);
        health.silent.get(address).map(|(_, error)| error.clone())
    }

    fn acquire(&self, attempts: &Attempts) -> Result<Permit<'_>> {
        let max_wait = if attempts.is_impatient { MAX_PAUSE } else { PATIENCE_WHEN_ASKED };
        let permit = self.throttle.acquire(attempts.start, max_wait);
        let mut health = self.health.lock();
        if health.is_impatient() && health.time_outs >= MOST_TIME_OUTS {
            return Err(error!(Io, "timed out waiting for the server, several times"));
        }
        permit.inspect_err(|_| health.gave_up_at = Some(Instant::now()))
    }

    /// How long to wait before the next attempt, or the error to give up with.
    fn pause_after(&self, fault: Fault, attempts: &Attempts) -> Result<Duration> {
        let mut health = self.health.lock();
        let is_silent = matches!(fault, Fault::Silent(_));
        let is_unreachable = matches!(fault, Fault::Unreachable(_));
        let took_long = attempts.latest_start.elapsed() > MAX_PAUSE;
        let timed_out = is_silent || is_unreachable && took_long;
        health.time_outs = if timed_out { health.time_outs + 1 } else { 0 };
        health.has_answered |= !is_silent && !is_unreachable;
        let is_impatient = attempts.is_impatient || health.is_impatient();

        let cause = match fault {
            Fault::Lasting(error) => return Err(error),
            // Not `Kind::Denied`, which a merge takes for a lasting fact and goes on without the
            // file. A server also says this when a token has expired, or when it has had enough.
            Fault::Denied(cause) => return Err(Error::new(Kind::Os(nix::libc::EACCES), cause)),
            Fault::Unreachable(cause)
            | Fault::Silent(cause)
            | Fault::Passing(cause)
            | Fault::Overloaded { cause, .. } => cause,
        };
        let pause = back_off(attempts.failed);
        // A server may close a connection that was kept alive just as it is used again.
        let is_free = attempts.failed == 1 && !timed_out;
        let is_in_time = !is_impatient && attempts.start.elapsed() + pause <= self.patience;
        if health.has_answered && (is_free || is_in_time) {
            return Ok(pause);
        }
        health.gave_up_at = Some(Instant::now());
        Err(match attempts.failed {
            1 => error!(Io, "{cause}"),
            failed => error!(Io, "{cause}, in the last of {failed} attempts"),
        })
    }
}

/// Nothing at first, and then twice as long each time. Chance keeps requests from moving in step.
fn back_off(failed: u32) -> Duration {
    let Some(doublings) = failed.checked_sub(2) else { return Duration::ZERO };
    let longest = (FIRST_PAUSE * 2u32.pow(doublings.min(10))).min(MAX_PAUSE);
    let chance = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
    longest.mul_f64(0.5 + chance / 2.0)
}
