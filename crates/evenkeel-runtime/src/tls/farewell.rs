//! Ends a connection that was made only to see whether a server is there.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// A server that has not closed its side by then has nothing to say.
const LAST_WORD: Duration = Duration::from_millis(500);

/// Closes `stream` with no request sent, and fails if the server has refused the handshake. In TLS 1.3 it
/// says that it wants a client certificate only after our side of that is over.
pub async fn take_leave(stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    closes_in_turn(stream).await.map(drop)
}

/// [Takes leave](take_leave), and says whether the server did too, so that all it had to send has come.
pub(crate) async fn closes_in_turn(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<bool> {
    let last_word = async {
        _ = stream.shutdown().await;
        stream.read(&mut [0]).await
    };
    let is_alert = |error: &io::Error| {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        matches!(cause, Some(rustls::Error::AlertReceived(_)))
    };
    match timeout(LAST_WORD, last_word).await {
        Ok(Err(error)) if is_alert(&error) => Err(error),
        ended => Ok(matches!(ended, Ok(Ok(0)))),
    }
}
