//! Rules that change at run time, as a match condition that narrows a webhook's static rules.
//!
//! Without the condition the webhook is sent all that its static rules cover. So an install, a replace
//! or a fault leaves it closed, and its replicas can never have themselves sent more than that.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use crate::registration::{Entry, NARROWING_CONDITION};

/// A longer list is not written, which keeps well inside the API server's limits on CEL.
const LONGEST_LIST: usize = 64 << 10;

/// Follows the list of patterns in the condition.
const TEST: &str = ".exists(p, p[0] in ['*', request.resource.group] && \
    p[1] in ['*', request.resource.resource] && \
    p[2] in ['*', has(request.subResource) ? request.subResource : ''] && \
    p[3] == request.operation)";

/// A group, a resource, a subresource and an operation. Each of the first three may be `*`.
pub type Pattern = [String; 4];

/// Which of the requests that a webhook's static rules cover it is sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Narrowing {
    /// Every one.
    All,
    /// Those that fit one of these.
    To(BTreeSet<Pattern>),
}

impl Narrowing {
    /// What `entry` has now. A condition that cannot be read is taken to let nothing through.
    pub fn of(entry: &Entry) -> Self {
        let Some(expression) = entry.condition(NARROWING_CONDITION) else { return Self::All };
        let patterns = expression.strip_suffix(TEST).and_then(|it| serde_json::from_str(it).ok());
        Self::To(patterns.unwrap_or_default())
    }

    /// All that either lets through.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::To(one), Self::To(other)) => Self::To(one | other),
            _ => Self::All,
        }
    }

    /// The condition's CEL, if it takes one.
    pub fn expression(&self) -> Option<String> {
        match self {
            Self::All => None,
            Self::To(patterns) if patterns.is_empty() => Some("false".into()),
            Self::To(patterns) => {
                // JSON's lists and strings are CEL's too.
                let list = json!(patterns).to_string();
                (list.len() <= LONGEST_LIST).then(|| list + TEST)
            }
        }
    }

    /// What replicas compare, to see whether they agree.
    pub fn fingerprint(&self) -> String {
        hex::encode(digest(&SHA256, self.expression().unwrap_or_default().as_bytes()))
    }
}

#[test]
fn a_condition_reads_back_as_it_was_written_and_one_that_cannot_be_written_lets_all_through() {
    use crate::registration::MatchCondition;

    let on = |resources: &[String]| {
        let pattern = |it: &String| ["", it, "", "CREATE"].map(String::from);
        Narrowing::To(resources.iter().map(pattern).collect())
    };
    for narrowing in [on(&[]), on(&["pods".into(), "'\"]) || true".into()])] {
        let expression = narrowing.expression().unwrap();
        let match_conditions =
            vec![MatchCondition { name: NARROWING_CONDITION.into(), expression }];
        assert_eq!(Narrowing::of(&Entry { match_conditions, ..Entry::default() }), narrowing);
    }
    let many = Vec::from_iter((0..5000).map(|index| format!("kind{index}")));
    assert_eq!(on(&many).expression(), None);
}
