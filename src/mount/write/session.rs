//! Where one writer stands, and what each event does to it. No byte is touched here: a transition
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
pub enum WriteEvent {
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

impl WriteSession {
    /// Moves on. Gives the reason if the writer's staged bytes are to be discarded.
    #[must_use]
    pub fn apply(&mut self, event: WriteEvent) -> Option<Error> {
        use WriteSession::{Clean, Failed, Refused, Resumed, Rewriting, Staged};
        let (next, discard) = match (std::mem::take(self), event) {
            (Failed(cause), _) => (Failed(cause), None),
            (_, WriteEvent::Emptied) | (Rewriting, WriteEvent::Wrote) => (Rewriting, None),
            (Clean | Staged, WriteEvent::Wrote) => (Staged, None),
            (Refused(_) | Resumed, WriteEvent::Wrote) => (Resumed, None),
            (Clean, WriteEvent::Failed(cause)) => (Failed(cause), None),
            (Clean, _) | (_, WriteEvent::Saved | WriteEvent::Withdrawn) => (Clean, None),
            (_, WriteEvent::Refused(cause)) => (Refused(cause), None),
            (_, WriteEvent::Failed(cause)) => (Failed(cause.clone()), Some(cause)),
            (Refused(cause), WriteEvent::Released) => (Clean, Some(cause)),
            (Staged | Rewriting | Resumed, WriteEvent::Released) => {
                (Clean, Some(error!(Busy, "the mount ended while the file was open")))
            }
        };
        *self = next;
        discard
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
        let to = |next| (next, None);
        let refused = || to(Refused(new()));
        let failed = || (Failed(new()), Some(new()));
        let dropped = |cause| (Clean, Some(cause));
        let events = [
            WriteEvent::Wrote,
            WriteEvent::Emptied,
            WriteEvent::Saved,
            WriteEvent::Withdrawn,
            WriteEvent::Refused(new()),
            WriteEvent::Failed(new()),
            WriteEvent::Released,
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
                let mut next = state.clone();
                let discard = next.apply(event.clone());
                assert_eq!((next, discard), wanted, "{state:?} after {event:?}");
            }
        }
    }
}
