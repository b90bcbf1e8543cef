//! Where one writer stands, and what each event does to it. Nothing here has an effect: a transition
//! says what is to become of the writer's bytes, and its caller sees to that.

use crate::base::{Error, error};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum WriteSession {
    /// All that it has written is saved.
    #[default]
    Clean,
    /// It has bytes that anyone's `close` may save.
    Staged,
    /// It is writing the file anew. Only it knows when it has finished, since half of the wrong
    /// bytes can have the right length, so nobody else's `close` saves them.
    Rewriting,
    /// Its bytes were refused. They stay, since programs close duplicates midway and write on.
    Refused(Error),
    /// It has written on after a refusal. Its bytes are still not saved with another writer's.
    Resumed,
    /// It cannot become what its writer meant. It has no bytes, and every call fails.
    Failed(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// It has written, or cut the file short.
    Wrote,
    /// It has truncated the file to nothing.
    Emptied,
    Saved,
    /// Another writer has done the same, so its own work is no loss.
    Withdrawn,
    /// A save that it asked for has failed.
    Refused(Error),
    /// One of its reads or writes has failed, or another writer has written over refused bytes.
    Failed(Error),
    Released,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Transition {
    pub next: WriteSession,
    /// Why the writer's staged bytes are to be discarded, if they are.
    pub discard: Option<Error>,
}

impl Transition {
    fn to(next: WriteSession) -> Self {
        Self { next, discard: None }
    }

    fn discarding(self, cause: Error) -> Self {
        Self { discard: Some(cause), ..self }
    }
}

impl WriteSession {
    pub fn after(self, event: Event) -> Transition {
        use WriteSession::{Clean, Failed, Refused, Resumed, Rewriting, Staged};
        match (self, event) {
            (Failed(cause), _) => Transition::to(Failed(cause)),
            (_, Event::Emptied) | (Rewriting, Event::Wrote) => Transition::to(Rewriting),
            (Clean | Staged, Event::Wrote) => Transition::to(Staged),
            (Refused(_) | Resumed, Event::Wrote) => Transition::to(Resumed),
            (Clean, Event::Failed(cause)) => Transition::to(Failed(cause)),
            (Clean, _) | (_, Event::Saved | Event::Withdrawn) => Transition::to(Clean),
            (_, Event::Refused(cause)) => Transition::to(Refused(cause)),
            (_, Event::Failed(cause)) => Transition::to(Failed(cause.clone())).discarding(cause),
            (Refused(cause), Event::Released) => Transition::to(Clean).discarding(cause),
            (Staged | Rewriting | Resumed, Event::Released) => {
                let cause = error!(Busy, "the mount ended while the file was open");
                Transition::to(Clean).discarding(cause)
            }
        }
    }

    /// Why its bytes were refused, until it writes on.
    pub fn refusal(&self) -> Option<&Error> {
        match self {
            Self::Refused(cause) => Some(cause),
            _ => None,
        }
    }

    /// Whether it has bytes that no save has judged as they are now.
    pub fn awaits_save(&self) -> bool {
        matches!(self, Self::Staged | Self::Rewriting | Self::Resumed)
    }

    pub fn has_bytes(&self) -> bool {
        self.awaits_save() || self.refusal().is_some()
    }

    /// Fails if no call of this writer can succeed any more.
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::Failed(cause) => Err(cause.clone()),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::WriteSession::{Clean, Failed, Refused, Resumed, Rewriting, Staged};
    use super::*;

    #[test]
    fn every_event_in_every_state() {
        let (old, new) = (|| error!(Invalid, "old"), || error!(Io, "new"));
        let ended = || error!(Busy, "the mount ended while the file was open");
        let to = Transition::to;
        let refused = || to(Refused(new()));
        let failed = || to(Failed(new())).discarding(new());
        let dropped = |cause| to(Clean).discarding(cause);
        let events = [
            Event::Wrote,
            Event::Emptied,
            Event::Saved,
            Event::Withdrawn,
            Event::Refused(new()),
            Event::Failed(new()),
            Event::Released,
        ];
        #[rustfmt::skip]
        let table = [
            (Clean,          [to(Staged),    to(Rewriting), to(Clean), to(Clean), to(Clean), to(Failed(new())), to(Clean)]),
            (Staged,         [to(Staged),    to(Rewriting), to(Clean), to(Clean), refused(), failed(), dropped(ended())]),
            (Rewriting,      [to(Rewriting), to(Rewriting), to(Clean), to(Clean), refused(), failed(), dropped(ended())]),
            (Refused(old()), [to(Resumed),   to(Rewriting), to(Clean), to(Clean), refused(), failed(), dropped(old())]),
            (Resumed,        [to(Resumed),   to(Rewriting), to(Clean), to(Clean), refused(), failed(), dropped(ended())]),
            (Failed(old()),  std::array::from_fn(|_| to(Failed(old())))),
        ];
        for (state, row) in table {
            for (event, wanted) in events.iter().zip(row) {
                assert_eq!(state.clone().after(event.clone()), wanted, "{state:?} after {event:?}");
            }
        }
    }
}
