//! How the evidence on one webhook is weighed, and which requests are planned for it.

use evenkeel_diagnose::Layer::{Dns, Endpoints, Review, Tcp, Tls};
use evenkeel_diagnose::Route::{ApiServer, Direct, PortForward};
use evenkeel_diagnose::*;
use evenkeel_objects::{Inventory, Source, manifest};

const WEBHOOK: &str = "
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a},
 webhooks: [{name: a, sideEffects: None, clientConfig: {service: {namespace: a, name: b}, caBundle: Cg==},
             rules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [secrets]}]}]}";

fn inventory(yaml: &str) -> Inventory {
    let objects = manifest::read("test", yaml.as_bytes()).unwrap();
    Inventory::new(objects.into_iter().map(Into::into), Source::Files).unwrap()
}

fn passes(route: Route) -> Probed {
    Probed { route, ..Probed::default() }.ended(Ok(None))
}

fn fails(route: Route, layer: Layer, symptom: Symptom) -> Probed {
    Probed { route, ..Probed::default() }
        .ended(Err(Broken::at(layer, "no".into()).showing(symptom)))
}

/// The route of the failure that stands.
fn blamed(evidence: Evidence) -> Option<Route> {
    Verdict::all(&inventory(WEBHOOK), &[evidence]).remove(0).failure.map(|failure| failure.route)
}

#[test]
fn the_api_servers_route_outranks_ours_except_where_ours_sees_more() {
    let refused = || fails(PortForward, Tcp, Symptom::Plain);
    let unproven = || Probed { is_inconclusive: true, ..passes(ApiServer) };
    let silence = || fails(ApiServer, Tcp, Symptom::NoAnswer);
    let turned_away = || fails(Direct, Layer::Http, Symptom::TurnedAway);
    for (probes, expected) in [
        (vec![passes(PortForward), silence()], Some(ApiServer)),
        (vec![refused(), silence()], Some(ApiServer)),
        (vec![refused(), passes(ApiServer)], None),
        (vec![refused()], None),
        (vec![fails(Direct, Tcp, Symptom::Plain), passes(ApiServer)], None),
        (vec![fails(Direct, Tcp, Symptom::Plain), unproven()], Some(Direct)),
        (vec![fails(Direct, Review, Symptom::Handler)], None),
        (vec![fails(Direct, Review, Symptom::WrongPath)], Some(Direct)),
        // One replica of two, a certificate behind an old connection, and pods that are not ready.
        (vec![refused(), passes(PortForward), passes(ApiServer)], Some(PortForward)),
        (vec![fails(Direct, Tls, Symptom::Distrusted), passes(ApiServer)], Some(Direct)),
        (vec![fails(Direct, Endpoints, Symptom::Plain), passes(ApiServer)], Some(Direct)),
        // A timeout may be the doing of our own route or load, unless the API server meets it too.
        (vec![fails(Direct, Review, Symptom::NoAnswer)], None),
        (vec![fails(Direct, Tls, Symptom::NoAnswer), passes(Direct), passes(ApiServer)], None),
        (vec![fails(Direct, Review, Symptom::NoAnswer), silence()], Some(Direct)),
        // The API server retries a 503, and runs out of time if every replica gives one.
        (vec![turned_away(), passes(Direct), passes(ApiServer)], None),
        (vec![turned_away(), silence()], Some(Direct)),
    ] {
        let shown = format!("{probes:#?}");
        assert_eq!(blamed(Evidence { probes, ..Evidence::default() }), expected, "{shown}");
    }
}

#[test]
fn only_new_counts_are_a_failure() {
    let (lost, answered) =
        (Calls { failed_open: 1, ..Calls::default() }, Calls { answered: 1, ..Calls::default() });
    let with = |probe, calls, earlier| {
        blamed(Evidence { probes: vec![probe], calls, earlier, ..Evidence::default() })
    };
    assert_eq!(with(passes(ApiServer), Some(lost), answered), Some(ApiServer));
    assert_eq!(with(passes(Direct), Some(Calls::default()), lost), None);
    assert_eq!(with(fails(Direct, Review, Symptom::Handler), None, lost), Some(Direct));
    assert_eq!(with(fails(Direct, Dns, Symptom::Plain), None, answered), None);
    assert_eq!(with(fails(Direct, Dns, Symptom::Plain), None, lost), Some(Direct));
}

#[test]
fn two_api_servers_are_not_compared() {
    let reading = |started: u8, failed: u8| {
        let mut counts = Counts::default();
        counts.read_line(&format!("process_start_time_seconds {started}"));
        counts.read_line(&format!(
            r#"apiserver_admission_webhook_fail_open_count{{name="a",type="admit"}} {failed}"#
        ));
        counts
    };
    let webhook = &inventory(WEBHOOK).webhooks[0];
    let rise = |now: Counts| now.since(&reading(1, 2)).map(|rise| rise.of(webhook).failed_open);
    assert_eq!([rise(reading(1, 5)), rise(reading(2, 5))], [Some(3), None]);
}

#[test]
fn no_plan_reads_a_secret_or_meets_a_side_effect() {
    let sound = inventory(WEBHOOK);
    let trials = Plan::all(&sound).remove(0).trials;
    let [Trial::MadeUp(resource, object)] = &trials[..] else { panic!("{trials:?}") };
    let request = Request::create(resource, object, "");
    let risky = inventory(&WEBHOOK.replace("None", "Some"));
    assert!(request.is_harmless(&sound) && !request.is_harmless(&risky));
    assert!(Plan::all(&risky).is_empty());
}

#[test]
fn failed_calls_beside_answered_ones_get_a_second_look_if_they_can_outlive_their_cause() {
    let crd = "
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b.c},
 spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {service: {namespace: a, name: b}}}}}}";
    let wait = |yaml, answered, milliseconds| {
        let calls = Some(Calls { failed: 1, answered, milliseconds, ..Calls::default() });
        let (inventory, evidence) = (inventory(yaml), [Evidence { calls, ..Evidence::default() }]);
        let verdict = Verdict::all(&inventory, &evidence).remove(0);
        verdict.time_for_old_calls(&inventory.webhooks[0], &evidence[0]).map(|it| it.as_secs())
    };
    assert_eq!([wait(WEBHOOK, 4, 10_000), wait(WEBHOOK, 4, 20)], [Some(10), None]);
    assert_eq!([wait(crd, 4, 20), wait(crd, 0, 20)], [Some(6), None]);
}
