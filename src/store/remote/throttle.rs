//! How many requests one server gets at a time, and when it gets none.
//!
//! Archives ban a whole institute for one rude client. So when a server says that it is overloaded,
//! that holds for every request to it: all of them pause, and the connections are halved. As in
//! TCP, the replies to requests that were already in flight do not halve them again, and they come
//! back one at a time.
//!
//! `queue` is locked before `state`. Neither is held during a request.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, FairMutex, Mutex};

use crate::base::{Result, ensure};

/// Where the server names no wait. It doubles for as long as the server stays overloaded.
const FIRST_PAUSE: Duration = Duration::from_millis(600);
pub const MAX_PAUSE: Duration = Duration::from_secs(4);
/// A longer `Retry-After` is more likely a mistake than a wish.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// How long it takes to win one connection back.
const RECOVERY_TIME: Duration = Duration::from_secs(10);

pub struct Throttle {
    max_connections: usize,
    /// Held by the request that is next, so that they start in the order in which they came.
    queue: FairMutex<()>,
    state: Mutex<ThrottleState>,
    released: Condvar,
}

struct ThrottleState {
    in_flight: usize,
    connections: usize,
    connections_set_at: Instant,
    overload: Option<Overload>,
}

/// It lasts until a request that starts after its pause is not refused.
struct Overload {
    since: Instant,
    paused_until: Instant,
    pause: Duration,
    cause: String,
}

/// The right to have one request in flight.
pub struct ConnectionPermit<'a> {
    throttle: &'a Throttle,
    pub granted_at: Instant,
}

impl Throttle {
    pub fn new(connections: usize) -> Self {
        let connections_set_at = Instant::now();
        let state = ThrottleState { in_flight: 0, connections, connections_set_at, overload: None };
        Self {
            max_connections: connections,
            queue: FairMutex::new(()),
            state: Mutex::new(state),
            released: Condvar::new(),
        }
    }

    /// Fails at once if an overload would hold up a request that began at `start` for more than
    /// `max_wait`. Waiting for a connection to a sound server does not count.
    pub fn acquire(&self, start: Instant, max_wait: Duration) -> Result<ConnectionPermit<'_>> {
        let _next = self.queue.lock();
        let mut state = self.state.lock();
        loop {
            let now = Instant::now();
            if let Some(overload) = state.overload.as_ref().filter(|it| it.paused_until > now) {
                let Overload { since, paused_until, ref cause, .. } = *overload;
                let seconds = (paused_until - now).as_secs() + 1;
                let is_in_time = paused_until <= start.max(since) + max_wait;
                ensure!(is_in_time, Io, "{cause}; it is left alone for another {seconds} s");
                self.released.wait_until(&mut state, paused_until);
            } else if state.in_flight >= state.connections {
                self.released.wait(&mut state);
            } else {
                state.in_flight += 1;
                return Ok(ConnectionPermit { throttle: self, granted_at: now });
            }
        }
    }
}

impl ConnectionPermit<'_> {
    /// Notes that the server has answered this request by saying that it is overloaded.
    pub fn slow_down(&self, cause: &str, retry_after: Option<Duration>) {
        let (state, now) = (&mut *self.throttle.state.lock(), Instant::now());
        let overload = state.overload.get_or_insert(Overload {
            since: now,
            paused_until: self.granted_at,
            pause: Duration::ZERO,
            cause: cause.into(),
        });
        if self.granted_at >= overload.paused_until {
            overload.pause = (2 * overload.pause).clamp(FIRST_PAUSE, MAX_PAUSE);
            state.connections = (state.connections / 2).max(1);
            state.connections_set_at = now;
        }
        let wait = retry_after.unwrap_or_default().clamp(overload.pause, MAX_RETRY_AFTER);
        if now + wait > overload.paused_until {
            overload.paused_until = now + wait;
            overload.cause = cause.into();
        }
    }
}

impl Drop for ConnectionPermit<'_> {
    fn drop(&mut self) {
        let mut state = self.throttle.state.lock();
        state.in_flight -= 1;
        state.overload.take_if(|overload| self.granted_at >= overload.paused_until);
        if state.overload.is_none() && state.connections_set_at.elapsed() >= RECOVERY_TIME {
            state.connections = (state.connections + 1).min(self.throttle.max_connections);
            state.connections_set_at = Instant::now();
        }
        self.throttle.released.notify_one();
    }
}
