use std::sync::Arc;
use std::time::Duration;

use crate::base::{Kind, Result, error};
use crate::store::remote::client::Client;
use crate::store::remote::fault::Fault;
use crate::store::remote::server::Server;
use crate::store::remote::throttle::Throttle;

fn server(patience: Duration) -> Server {
    let client = Client::new(false).unwrap();
    Server::new(Some(client), Arc::new(Throttle::new(1)), patience)
}

/// The outcome of a request whose first `failures` attempts fail, and the number of attempts.
fn ask(server: &Server, failures: u32, fault: impl Fn() -> Fault) -> (Result<()>, u32) {
    let mut attempts = 0;
    let outcome = server.ask(&fastrand::u64(..).to_string(), |_| {
        attempts += 1;
        if attempts <= failures { Err(fault()) } else { Ok(()) }
    });
    (outcome, attempts)
}

const LONG: Duration = Duration::from_secs(25);

#[test]
fn only_a_passing_fault_is_tried_again() {
    let server = server(LONG);
    assert_eq!(ask(&server, 3, || Fault::Passing("500".into())), (Ok(()), 4));
    let refusal = error!(Denied, "403");
    assert_eq!(ask(&server, 3, || refusal.clone().into()), (Err(refusal), 1));
}

#[test]
fn a_failure_to_connect_is_final_until_the_server_has_answered() {
    let refused = || Fault::Unreachable("refused".into());
    assert_eq!(ask(&server(LONG), 3, refused), (Err(error!(Io, "refused")), 1));
    let server = server(LONG);
    ask(&server, 0, refused).0.unwrap();
    assert_eq!(ask(&server, 3, refused), (Ok(()), 4));
}

#[test]
fn after_one_request_is_given_up_the_next_fail_quickly_but_can_succeed() {
    let (server, busy) = (server(Duration::from_millis(400)), || Fault::Passing("500".into()));
    let (outcome, attempts) = ask(&server, 9, busy);
    assert_eq!((outcome.unwrap_err().kind, attempts > 2), (Kind::Io, true));
    assert_eq!(ask(&server, 9, busy), (Err(error!(Io, "500, in the last of 2 attempts")), 2));
    assert_eq!(ask(&server, 1, busy), (Ok(()), 2));
}

#[test]
fn a_server_that_keeps_timing_out_is_left_alone() {
    let (server, silent) = (server(Duration::ZERO), || Fault::Silent("timed out".into()));
    let attempts = [(); 5].map(|()| ask(&server, 9, silent).1);
    assert_eq!(attempts, [1, 1, 1, 0, 0]);
}

#[test]
fn a_time_out_fails_those_who_waited_behind_it_for_the_same_address() {
    let server = server(Duration::ZERO);
    let error = server.ask("a", |_| Err::<(), _>(Fault::Silent("timed out".into())));
    assert_eq!(server.ask("a", |_| Ok(())), error);
    assert_eq!(server.ask("b", |_| Ok(())), Ok(()));
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(server.ask("a", |_| Ok(())), Ok(()));
}
