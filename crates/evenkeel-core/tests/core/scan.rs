use evenkeel_core::scan::Node;
use fastrand::Rng;
use serde_json::Value;

/// Full of what could end a value early, and long enough to put that on the edges of blocks.
fn text(rng: &mut Rng) -> String {
    let pieces = ["\"", "\\", "\\\\", "{", "}", "[", "]", ",", ":", " ", "\n", "é", "aaaaaaa"];
    (0..rng.u8(..24)).map(|_| rng.choice(pieces).unwrap()).collect()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    let kinds = if depth == 0 { 4 } else { 10 };
    match rng.u8(..kinds) {
        0 => Value::Null,
        1 => rng.i32(..).into(),
        2 | 3 => text(rng).into(),
        4..7 => (0..rng.u8(..5)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..5)).map(|_| (text(rng), value(rng, depth - 1))).collect(),
    }
}

fn rebuilt(node: Node<'_>) -> Option<Value> {
    if node.is_map() {
        node.children().map(|member| Some((member.key(), rebuilt(member)?))).collect()
    } else if node.is_list() {
        node.children().map(rebuilt).collect()
    } else {
        serde_json::from_str(node.text()).ok()
    }
}

#[test]
fn it_finds_the_values_that_serde_finds() {
    for seed in 0..2000 {
        let value = value(&mut Rng::with_seed(seed), 3);
        for json in [value.to_string(), format!("\r\n{value:#}\t")] {
            assert_eq!(rebuilt(Node::of(&json)).as_ref(), Some(&value), "seed {seed}");
        }
    }
}

#[test]
fn a_value_that_is_cut_off_is_not_found() {
    for seed in 0..200 {
        let json = format!("[{}]", value(&mut Rng::with_seed(seed), 2));
        for cut in (0..json.len() - 1).filter_map(|length| json.get(..length)) {
            assert_eq!(Node::of(cut).children().count(), 0, "{cut}");
        }
    }
}

#[test]
fn of_two_members_with_one_key_the_last_counts() {
    let node = Node::of(r#"{"a": 1, "\u0061": 2}"#);
    assert_eq!(node.members()["a"].text(), "2");
}

#[test]
fn keys_lead_to_the_value_that_serde_finds() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let whole = value(&mut rng, 3);
        let (mut keys, mut inner) = (Vec::new(), &whole);
        loop {
            for json in [whole.to_string(), format!("\r\n{whole:#}\t")] {
                let found = Node::find(&json, &keys).and_then(rebuilt);
                assert_eq!(found.as_ref(), Some(inner), "seed {seed}");
                assert!(Node::find(&json, &[&keys[..], &["other"]].concat()).is_none());
            }
            let Some((key, member)) = inner.as_object().and_then(|map| rng.choice(map)) else {
                break;
            };
            keys.push(key.as_str());
            inner = member;
        }
    }
}
