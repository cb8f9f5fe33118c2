//! What a task has to say before it ends.

/// One line for the user. It may quote the cluster, so it is untrusted text.
pub enum Progress {
    /// What the task has done or found.
    Event(String),
    /// What the user should know beside the result.
    Note(String),
    /// What the task is waiting for. Only a user who is watching needs it.
    Waiting(String),
    /// A line with a command to paste, which must not be cut.
    Command(String),
}

/// Takes a task's progress.
pub type Tell<'a> = &'a dyn Fn(Progress);
