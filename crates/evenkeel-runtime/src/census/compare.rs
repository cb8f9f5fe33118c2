//! Puts to the peers the reviews on which our own backend fails. They are serving, so each gets a
//! review once, one after another, and none does after one has gone down.

use std::net::SocketAddr;
use std::time::Duration;

use evenkeel_core::canary::{Canary, Flaw, PeerReply, TIME_TO_EXIT};
use evenkeel_core::peers::Peer;
use evenkeel_core::readiness::{Gap, Gaps};
use evenkeel_core::registration::{CallId, Registered};
use evenkeel_core::review::made_up::WENT_DOWN;
use tokio::time::{Instant, sleep, timeout};

use super::visit::Visitor;

/// No review is begun after this long, so that the census is not stale when it ends.
const BEGIN_WITHIN: Duration = Duration::from_millis(500);
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// What the peers have made of those reviews so far.
#[derive(Default)]
pub(super) struct Comparison {
    /// With the peer's name.
    replies: Vec<(String, Canary, PeerReply)>,
    /// Whether a peer has gone down after one.
    was_fatal: bool,
}

impl Comparison {
    /// Fills in the `canaries` of each peer, whose address is at the same index.
    pub async fn complete(
        &mut self,
        peers: &mut [Peer],
        addresses: &[Option<SocketAddr>],
        gaps: &Gaps,
        registered: &Registered,
        visitor: &Visitor,
    ) {
        self.replies.retain(|(name, canary, _)| {
            peers.iter().any(|peer| peer.name == *name)
                && gaps.values().any(|gap| gap.canary() == Some(canary))
        });
        for peer in &mut *peers {
            let its_own = self.replies.iter().filter(|(name, ..)| *name == peer.name);
            peer.canaries = its_own.map(|(_, sent, reply)| (sent.clone(), reply.clone())).collect();
        }
        let begun = Instant::now();
        let is_fatal_elsewhere =
            peers.iter().filter_map(Peer::report).any(|it| it.ready && !it.fatal.is_empty());
        for (call, gap) in gaps {
            let Some(canary) = gap.canary() else { continue };
            for (index, address) in addresses.iter().enumerate() {
                if has_a_better(peers, call, gap) || begun.elapsed() > BEGIN_WITHIN {
                    break;
                }
                let peer = &mut peers[index];
                let is_open = peer.serving && peer.reply_to(canary).is_none();
                let Some(address) = address.filter(|_| is_open) else { continue };
                let is_made_up = matches!(gap, Gap::Canary(..));
                let reply = if self.was_fatal || (is_fatal_elsewhere && is_made_up) {
                    Some(PeerReply::Withheld)
                } else {
                    put(address, visitor, gap, canary, registered).await
                };
                let Some(reply) = reply else { continue };
                self.was_fatal |= reply == PeerReply::Fatal;
                self.replies.push((peer.name.clone(), canary.clone(), reply.clone()));
                peer.canaries.push((canary.clone(), reply));
            }
        }
    }
}

fn has_a_better(peers: &[Peer], call: &CallId, gap: &Gap) -> bool {
    peers.iter().any(|peer| {
        let is_sound =
            peer.report().is_none_or(|report| report.ready && report.knows.contains(call));
        peer.is_ready() && is_sound && gap.is_filled_by(peer, call) == Some(true)
    })
}

/// Nothing, if the peer could not be reached.
async fn put(
    address: SocketAddr,
    visitor: &Visitor,
    gap: &Gap,
    canary: &Canary,
    registered: &Registered,
) -> Option<PeerReply> {
    let connected = timeout(BEGIN_WITHIN, visitor.connect(address)).await.ok()?.ok()?;
    // A real review may hold a Secret, so it goes only where the API server would send it.
    let is_trusted = || registered.slots.get(&canary.path).is_some_and(|it| connected.fits(it));
    if matches!(gap, Gap::RealCall(..)) && !is_trusted() {
        return Some(PeerReply::Withheld);
    }
    Some(match timeout(REPLY_TIMEOUT, connected.post(canary)).await {
        Ok(Ok(reply)) if reply.status() == http::StatusCode::FORBIDDEN => PeerReply::Withheld,
        Ok(Ok(reply)) if reply.body().starts_with(WENT_DOWN.as_bytes()) => PeerReply::Fatal,
        Ok(Ok(reply)) => match canary.judge(reply.status().as_u16(), reply.body()) {
            Ok(_) => PeerReply::Sound,
            Err(flaw) => PeerReply::Flawed(flaw),
        },
        Ok(Err(_)) if has_gone_down(address, visitor).await => PeerReply::Fatal,
        Ok(Err(_)) => PeerReply::Flawed(Flaw::dropped()),
        Err(_) => PeerReply::Flawed(Flaw::hang()),
    })
}

async fn has_gone_down(address: SocketAddr, visitor: &Visitor) -> bool {
    sleep(TIME_TO_EXIT).await;
    let connected = timeout(BEGIN_WITHIN, visitor.connect(address)).await;
    connected.is_ok_and(|connected| connected.is_err())
}
