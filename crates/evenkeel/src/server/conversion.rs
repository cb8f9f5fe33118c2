//! Chooses among the conversions that share a path.

use evenkeel_core::review::conversion::{self, Header};
use evenkeel_core::review::decode;
use evenkeel_core::text::one_line;

use super::Allowance;
use super::reply::{self, Reply};
use crate::Conversion;
use crate::handlers::{Outcome, Refusal};
use crate::metrics::Meter;
use crate::replica::Replica;

pub(super) async fn answer(
    replica: &Replica,
    conversions: &[(Conversion, Meter)],
    request: &conversion::Request,
    time: Allowance,
) -> Reply {
    let failure = |cause: &str| reply::review(request.reply(Err(&one_line(cause, 1000))));
    let headers: Vec<Header> = match request.objects.iter().map(|object| decode(object)).collect() {
        Ok(headers) => headers,
        Err(misfit) => {
            return failure(&format!("an object does not say what it is: {misfit}"));
        }
    };
    let Some(first) = headers.first() else {
        return reply::review(request.reply(Ok(&[])));
    };
    let for_all =
        |(conversion, _): &&(Conversion, Meter)| headers.iter().all(|h| conversion.is_for(h));
    let Some((conversion, meter)) = conversions.iter().find(for_all) else {
        let cause =
            format!("this replica does not convert {} of {}", first.kind, first.api_version);
        return if time.stated {
            reply::paced_retry(time.timeout, cause).await
        } else {
            failure(&cause)
        };
    };
    let (reply, outcome) = match conversion.review(request, &headers, time.deadline()).await {
        Ok((reply, outcome)) => (reply::review(reply), outcome),
        Err(Refusal::Malformed(cause)) => (failure(&cause), Outcome::Failed),
        Err(Refusal::UnknownVersion(version)) => {
            let name = format!("{}/{version}", conversion.crd_name);
            let registered = replica.trust.borrow().registration.calls.versions.contains(&name);
            let cause = format!("this replica cannot convert {name}");
            match registered || time.stated {
                true => (reply::paced_retry(time.timeout, cause).await, Outcome::Retried),
                false => (failure(&cause), Outcome::Failed),
            }
        }
    };
    meter.record(outcome, time.begun.elapsed());
    reply
}
