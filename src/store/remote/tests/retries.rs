use std::sync::Arc;
use std::time::Duration;

use crate::base::{Kind, Result, error};
use crate::store::remote::client::Client;
use crate::store::remote::fault::{Fault, fault};
use crate::store::remote::retry::Retrier;
use crate::store::remote::throttle::Throttle;

fn retrier(timeout: Duration) -> Retrier {
    let client = Client::new(false).unwrap();
    Retrier::new(Some(client), Arc::new(Throttle::new(1)), timeout)
}

/// The outcome of a request whose first `failures` attempts fail, and the number of attempts.
fn ask(retrier: &Retrier, failures: u32, fault: impl Fn() -> Fault) -> (Result<()>, u32) {
    let mut attempts = 0;
    let outcome = retrier.run(&fastrand::u64(..).to_string(), |_| {
        attempts += 1;
        if attempts <= failures { Err(fault()) } else { Ok(()) }
    });
    (outcome, attempts)
}

const LONG: Duration = Duration::from_secs(25);

#[test]
fn only_a_passing_fault_is_tried_again() {
    let retrier = retrier(LONG);
    assert_eq!(ask(&retrier, 3, || fault!(Transient, "500")), (Ok(()), 4));
    let permanent = error!(Denied, "403");
    assert_eq!(ask(&retrier, 3, || permanent.clone().into()), (Err(permanent), 1));
}

#[test]
fn a_failure_to_connect_is_final_until_the_server_has_answered() {
    let refused = || fault!(Unreachable, "refused");
    assert_eq!(ask(&retrier(LONG), 3, refused), (Err(error!(Io, "refused")), 1));
    let retrier = retrier(LONG);
    ask(&retrier, 0, refused).0.unwrap();
    assert_eq!(ask(&retrier, 3, refused), (Ok(()), 4));
}

#[test]
fn after_one_request_is_given_up_the_next_fail_quickly_but_can_succeed() {
    let (retrier, busy) = (retrier(Duration::from_millis(400)), || fault!(Transient, "500"));
    let (outcome, attempts) = ask(&retrier, 9, busy);
    assert_eq!((outcome.unwrap_err().kind, attempts > 2), (Kind::Io, true));
    assert_eq!(ask(&retrier, 9, busy), (Err(error!(Io, "500, in the last of 2 attempts")), 2));
    assert_eq!(ask(&retrier, 1, busy), (Ok(()), 2));
}

#[test]
fn a_server_that_keeps_timing_out_is_left_alone() {
    let (retrier, silent) = (retrier(Duration::ZERO), || fault!(TimedOut, "timed out"));
    let attempts = [(); 5].map(|()| ask(&retrier, 9, silent).1);
    assert_eq!(attempts, [1, 1, 1, 0, 0]);
}

#[test]
fn a_time_out_fails_those_who_waited_behind_it_for_the_same_address() {
    let retrier = retrier(Duration::ZERO);
    let error = retrier.run("a", |_| Err::<(), _>(fault!(TimedOut, "timed out")));
    assert_eq!(retrier.run("a", |_| Ok(())), error);
    assert_eq!(retrier.run("b", |_| Ok(())), Ok(()));
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(retrier.run("a", |_| Ok(())), Ok(()));
}
