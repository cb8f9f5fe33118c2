//! The fuzz targets. `FUZZ_TARGET` chooses one, and `fuzz/run` runs them all.

#![no_main]

mod lazy;

use std::sync::LazyLock;

use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::{admission, conversion, decode, reply};
use evenkeel_core::trust::{Issued, secret};
use evenkeel_core::{patch, pki, text};
use evenkeel_objects::manifest::{Editor, Edits};
use evenkeel_objects::{Inventory, Source};
use jiff::Timestamp;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "reviews" => reviews,
        "lazy" => lazy::edits,
        "bundles" => bundles,
        "secrets" => secrets,
        "manifests" => manifests,
        other => panic!("there is no target called {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

/// Any review gets a reply that is JSON, and the patch from its old object to its new one is right.
fn reviews(input: &[u8]) {
    let is_json =
        |reply: Vec<u8>| serde_json::from_slice::<Box<serde_json::value::RawValue>>(&reply).is_ok();
    for kind in TargetKind::all() {
        _ = reply::check(kind, br#"{"request": {"uid": "1", "object": {}}}"#, input);
    }
    let Ok(body) = str::from_utf8(input) else { return };
    if let Ok(request) = conversion::Request::parse(body) {
        request.objects.iter().for_each(|object| _ = decode::<conversion::Header>(object));
        assert!(is_json(request.reply(Ok(&request.objects))));
    }
    let Ok((request, new)) = admission::Request::parse::<Value>(body) else { return };
    assert!(is_json(request.reply(&Ok(Vec::new()), &Default::default())));
    let Some((raw, new)) = request.old_object.as_ref().zip(new.ok()) else { return };
    let Ok(mut old) = decode::<Value>(raw) else { return };
    let [before, after] = [&old, &new].map(|value| to_raw_value(value).unwrap());
    let Ok(operations) = patch::diff(raw.get(), &[], &before, &after) else { return };
    let operations: json_patch::Patch = serde_json::from_value(json!(operations)).unwrap();
    json_patch::patch(&mut old, &operations).unwrap();
    assert_eq!(old, new);
}

/// Base64 would hide the structure from the fuzzer, so the input is also taken as DER.
fn bundles(input: &[u8]) {
    for pem in [input.to_vec(), pem::encode(&pem::Pem::new("CERTIFICATE", input)).into()] {
        let bundle = Bundle::from_pem(&pem);
        assert_eq!(Bundle::from_pem(bundle.to_pem().as_bytes()), bundle);
        if let Err(error) = pki::verify(&bundle, &bundle, "hook.ns.svc", NOW) {
            text::one_line(&error.to_string(), 100);
        }
    }
}

/// The input is a Secret's entries as a JSON map of text. What reads as a record is written back
/// as the same.
fn secrets(input: &[u8]) {
    let Ok(Value::Object(entries)) = serde_json::from_slice(input) else { return };
    let entry = |(key, value): (String, Value)| Some((key, value.as_str()?.as_bytes().to_vec()));
    let data: secret::Data = entries.into_iter().filter_map(entry).collect();
    _ = Issued::read(&data);
    if let Ok(Some(record)) = secret::decode(&data) {
        let written = secret::encode(&record);
        assert_eq!(secret::encode(&secret::decode(&written).unwrap().unwrap()), written);
    }
}

/// Any file can be linted. With no edit it comes out as it went in, and with one it says just that.
fn manifests(input: &[u8]) {
    let Ok(editor) = Editor::open("input", input) else { return };
    if let Ok(inventory) = Inventory::new(editor.objects.iter().cloned(), Source::Files) {
        evenkeel_diagnose::lint(&inventory, NOW);
    }
    let is_utf8 = str::from_utf8(input).is_ok();
    assert!(!is_utf8 || editor.render(&Edits::default()).as_bytes() == input);

    let mut expected = Vec::from_iter(editor.objects.iter().map(|object| object.value.clone()));
    let Some(last) = expected.len().checked_sub(1) else { return };
    expected[last]["added"] = json!(["no", {"a": "1"}]);
    let edits = Edits { changed: [(last, expected[last].clone())].into(), ..Edits::default() };
    let edited = Editor::open("output", editor.render(&edits).as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(edited.objects.iter().map(|object| object.value.clone())), expected);
}
