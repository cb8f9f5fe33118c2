//! SIGTERM and Ctrl-C.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// The signals that ask a replica to stop.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Option<Signal>,
    stop: CancellationToken,
}

impl Signals {
    /// Takes them over for the whole process.
    pub fn listen() -> Result<Self, Error> {
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
            hangup: None,
            stop: CancellationToken::new(),
        })
    }

    /// Also stops when the terminal closes.
    pub fn and_hangup(self) -> Result<Self, Error> {
        Ok(Self { hangup: Some(listen(SignalKind::hangup())?), ..self })
    }

    /// Is cancelled by the first signal.
    pub fn stop(&self) -> CancellationToken {
        self.stop.clone()
    }

    /// Runs `server` to its end, or until a Ctrl-C follows the first signal.
    pub async fn attend<E>(mut self, server: impl Future<Output = Result<(), E>>) -> Result<(), E> {
        let impatience = async {
            tokio::select! {
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
                Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
            }
            self.stop.cancel();
            self.interrupt.recv().await;
        };
        tokio::select! {
            drained = server => drained,
            () = impatience => Ok(()),
        }
    }
}

fn listen(kind: SignalKind) -> Result<Signal, Error> {
    signal(kind).map_err(|error| Error::Start(error.to_string()))
}
