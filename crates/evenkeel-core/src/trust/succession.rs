//! When the root Secret is written, and with what.

use jiff::Timestamp;

use super::history::History;
use super::observed::{Now, Observed, Reading, RootSecret};
use super::plan::Action;
use super::policy::Policy;
use super::reason::Reason;
use super::record::Record;
use super::rollback::Timeline;
use super::secret::Request;
use crate::pki;

/// The last record that this replica accepted, and the Secret that held it.
#[derive(Debug, Clone)]
pub(super) struct Memory {
    pub uid: String,
    pub record: Record,
}

/// Decides the next write to the Secret.
pub(super) struct Succession<'a> {
    pub policy: &'a Policy,
    pub observed: &'a Observed,
    pub memory: Option<&'a Memory>,
    pub history: &'a History,
    pub timeline: &'a Timeline<'a>,
    pub now: Now,
}

type Decision = Result<Option<Action>, pki::Error>;

impl Succession<'_> {
    pub fn decide(&self) -> Decision {
        let secret = match &self.observed.secret {
            Reading::Failed(_) => return Ok(None),
            Reading::Absent if self.is_uninstalling() => return Ok(None),
            Reading::Absent => None,
            Reading::Present(secret) => Some(secret),
        };
        let remembered = self.memory.map(|memory| &memory.record);
        // A replica that has missed a revocation remembers the very root that it revoked.
        let memory = self.memory.filter(|memory| !self.timeline.has_passed(&memory.record, None));
        match (self.observed.record(), memory) {
            (Some(record), _) if !self.timeline.has_passed(record, remembered) => {
                self.advance(record, secret.map_or(&[], |secret| &secret.requests))
            }
            (_, Some(memory)) => self.recover(memory, secret),
            (Some(record), None) => self.replace(record),
            (None, None) => self.create(),
        }
    }

    fn is_uninstalling(&self) -> bool {
        let targets_gone = (self.observed.targets.values()).all(|t| matches!(t, Reading::Absent));
        self.observed.draining || (self.memory.is_some() && targets_gone)
    }

    fn has_read_all(&self) -> bool {
        !self.observed.targets.values().any(|target| matches!(target, Reading::Failed(_)))
    }

    fn create(&self) -> Decision {
        let mut record = Record::first(self.policy, self.next_date())?;
        // On a fresh install no API server holds another root, so there is nothing to wait out.
        if self.has_read_all() && self.history.tracks().all(|track| !track.was_filled) {
            record.settled = Some(record.id());
        }
        write(Reason::RootCreated { root: record.id() }, record)
    }

    /// The root that replaced `record` is lost, and `record` may have been revoked. A rotation
    /// from it would put it back into the bundles until the new root had settled.
    fn replace(&self, record: &Record) -> Decision {
        let next = record.replacement(self.policy, self.next_date())?;
        let cause = "the Secret was rolled back to a root that had been replaced";
        write(Reason::RootRevoked { root: next.id(), cause }, next)
    }

    fn next_date(&self) -> Timestamp {
        let remembered = self.memory.map(|memory| &memory.record);
        self.timeline.next_date(self.observed.record().into_iter().chain(remembered))
    }

    /// The Secret has lost what we remember. People delete it when they fear for the key, whereas
    /// an installer empties it by accident.
    fn recover(&self, memory: &Memory, secret: Option<&RootSecret>) -> Decision {
        let record = &memory.record;
        if secret.is_some_and(|secret| secret.uid == memory.uid) {
            return write(Reason::SecretRestored { root: record.id() }, record.clone());
        }
        self.rotate(record, true, "the Secret was deleted")
    }

    fn advance(&self, record: &Record, requests: &[Request]) -> Decision {
        let request = requests.iter().find(|request| is_open(request, record));
        let expired = record.root.certificate().not_after() < self.now.wall;
        if record.has_room_to_rotate() || expired {
            if let Some(request) = request {
                return self.rotate(record, request.revoke, "it was asked for");
            }
            if self.now.wall >= record.rotation_due() {
                return self.rotate(
                    record,
                    false,
                    "the old root had under a third of its life left",
                );
            }
        }
        if !record.is_settled()
            && self.has_read_all()
            && self.history.has_settled(record.root.certificate())
        {
            let settled = Record { settled: Some(record.id()), ..record.clone() };
            return write(Reason::RootSettled { root: record.id() }, settled);
        }
        Ok(None)
    }

    fn rotate(&self, record: &Record, revoke: bool, cause: &'static str) -> Decision {
        let next = record.successor(self.policy, self.next_date(), revoke)?;
        let root = next.id();
        let reason = match revoke {
            true => Reason::RootRevoked { root, cause },
            false => Reason::RootRotated { root, cause },
        };
        write(reason, next)
    }
}

/// A revocation stays open if a routine rotation overtook it.
fn is_open(request: &Request, record: &Record) -> bool {
    let overtaken = record.ancestors.iter().filter(|a| request.revoke && !a.revoked);
    let mut roots = overtaken.map(|a| a.root.id()).chain([record.id()]);
    roots.any(|root| root.to_string() == request.root)
}

fn write(reason: Reason, record: Record) -> Decision {
    Ok(Some(Action::WriteSecret { record, reason }))
}
