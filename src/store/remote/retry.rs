//! When a request is tried again, and when it is given up.
//!
//! One call into the tree can need hundreds of requests, and must still fail within a minute. So
//! once a request has been given up, those that follow it fail fast for a while. That is not the
//! throttle's job: it protects the server, and this protects the reader.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::client::Client;
use super::fault::FaultKind::{Overloaded, TimedOut, Unreachable};
use super::fault::{AttemptResult, Fault};
use super::throttle::{ConnectionPermit, MAX_PAUSE, Throttle};
use super::traffic;
use crate::base::{Error, Result, error};
use crate::store::interface::FailedRequest;

/// No attempt is queued later than this after the first.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(25);
/// How long an overloaded server may hold up a request.
const OVERLOAD_TIMEOUT: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// How long after a request was given up others are tried only twice.
const FAIL_FAST_TIME: Duration = Duration::from_secs(5);
/// After this many time-outs in a row, nothing is sent during that time.
const MAX_TIMEOUTS: u32 = 3;
/// How long a time-out also fails those who were waiting behind it for the same address.
const SHARED_TIMEOUT_TIME: Duration = Duration::from_millis(250);
const MAX_FAILURES_KEPT: usize = 20;

pub struct Retrier {
    /// `None` when offline.
    client: Option<Client>,
    throttle: Arc<Throttle>,
    timeout: Duration,
    health: Mutex<ServerHealth>,
}

#[derive(Default)]
struct ServerHealth {
    /// Until it has, a failure to connect more likely means a wrong URL than an outage.
    has_answered: bool,
    gave_up_at: Option<Instant>,
    timeouts: u32,
    /// The latest of each address, oldest first.
    failures: Vec<FailedRequest>,
}

impl ServerHealth {
    fn fails_fast(&self) -> bool {
        self.gave_up_at.is_some_and(|time| time.elapsed() < FAIL_FAST_TIME)
    }
}

impl Retrier {
    pub fn new(client: Option<Client>, throttle: Arc<Throttle>, timeout: Duration) -> Self {
        Self { client, throttle, timeout, health: Mutex::default() }
    }

    /// Makes attempts until one succeeds or time is up. `address` names it in `cdffs status`.
    pub fn run<T>(
        &self,
        address: &str,
        attempt: impl FnMut(&Client) -> AttemptResult<T>,
    ) -> Result<T> {
        let is_shared = |failure: &&FailedRequest| {
            let is_recent = || failure.time.elapsed().is_ok_and(|age| age < SHARED_TIMEOUT_TIME);
            failure.timed_out && failure.address == address && is_recent()
        };
        if let Some(failure) = self.health.lock().failures.iter().find(is_shared) {
            return Err(error!(Io, "{}", failure.cause));
        }
        self.retry(attempt).map_err(|fault| self.note_failure(address, fault))
    }

    /// Keeps the cause for `cdffs status`, unless it is only that a name is missing.
    pub fn note_failure(&self, address: &str, fault: Fault) -> Error {
        let (error, timed_out) = (fault.error, fault.kind == TimedOut);
        if error.is_missing() {
            return error;
        }
        let failures = &mut self.health.lock().failures;
        failures.retain(|failure| failure.address != address);
        if failures.len() == MAX_FAILURES_KEPT {
            failures.remove(0);
        }
        let (address, cause) = (address.into(), error.message.clone());
        failures.push(FailedRequest { time: SystemTime::now(), address, cause, timed_out });
        error
    }

    pub fn failures(&self) -> Vec<FailedRequest> {
        self.health.lock().failures.clone()
    }

    fn retry<T>(&self, mut attempt: impl FnMut(&Client) -> AttemptResult<T>) -> AttemptResult<T> {
        let offline = || error!(Io, "it is not in the cache, and --offline asks for nothing");
        let client = self.client.as_ref().ok_or_else(offline)?;
        let (start, fails_fast) = (Instant::now(), self.health.lock().fails_fast());
        let mut attempts = 0;
        loop {
            let permit =
                self.acquire(start, if fails_fast { MAX_PAUSE } else { OVERLOAD_TIMEOUT })?;
            traffic::RETRIES.fetch_add(u64::from(attempts > 0), Relaxed);
            attempts += 1;
            let outcome = attempt(client);
            let timed_out = self.note_outcome(permit, outcome.as_ref().err());
            let mut fault = match outcome {
                Err(fault) if !fault.is_final() => fault,
                _ => return outcome,
            };
            let (pause, mut health) = (back_off(attempts), self.health.lock());
            // A server may close a connection that was kept alive just as it is used again.
            let is_free = attempts == 1 && !timed_out;
            let has_time = start.elapsed() + pause <= self.timeout;
            let may_retry = is_free || has_time && !fails_fast && !health.fails_fast();
            if !health.has_answered || !may_retry {
                health.gave_up_at = Some(Instant::now());
                if attempts > 1 {
                    fault.error.message += &format!(", in the last of {attempts} attempts");
                }
                return Err(fault);
            }
            drop(health);
            std::thread::sleep(pause);
        }
    }

    fn acquire(&self, start: Instant, max_wait: Duration) -> Result<ConnectionPermit<'_>> {
        let permit = self.throttle.acquire(start, max_wait);
        let mut health = self.health.lock();
        if health.fails_fast() && health.timeouts >= MAX_TIMEOUTS {
            return Err(error!(Io, "timed out waiting for the server, several times"));
        }
        permit.inspect_err(|_| health.gave_up_at = Some(Instant::now()))
    }

    /// Says whether the attempt timed out.
    fn note_outcome(&self, permit: ConnectionPermit, fault: Option<&Fault>) -> bool {
        if let Some(Fault { kind: Overloaded(retry_after), error }) = fault {
            permit.slow_down(&error.message, *retry_after);
        }
        let has_answered = !fault.is_some_and(|fault| matches!(fault.kind, Unreachable | TimedOut));
        let timed_out = fault.is_some_and(|fault| fault.kind == TimedOut)
            || !has_answered && permit.granted_at.elapsed() > MAX_PAUSE;
        let mut health = self.health.lock();
        health.timeouts = if timed_out { health.timeouts + 1 } else { 0 };
        health.has_answered |= has_answered;
        timed_out
    }
}

/// Nothing at first, and then twice as long each time. Chance keeps requests from moving in step.
fn back_off(failed: u32) -> Duration {
    let Some(doublings) = failed.checked_sub(2) else { return Duration::ZERO };
    let longest = (FIRST_PAUSE * 2u32.pow(doublings.min(10))).min(MAX_PAUSE);
    let chance = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
    longest.mul_f64(0.5 + chance / 2.0)
}
