//! The sidecar's container.

use evenkeel_core::install::container::{
    self, BODY_LIMIT, GRACE, KubeletProbes, MEMORY_LIMIT, PREFIXED_READY_PATH, STEER, TLS_CIPHERS,
    TLS_MIN_VERSION, USER, set_variable,
};
use evenkeel_objects::{PodSpec, Webhook};
use evenkeel_sidecar::{Config, SELF_LINK};
use serde_json::{Value, json};

use crate::arguments::{cipher_suites, insists_on_tls13};
use crate::draft::push;
use crate::resources;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};

/// The sidecar counts a delay from its own start, so the pull of its image is added. After a long delay
/// that could outlast the drain of the pod that this one replaces.
const LONGEST_DELAY: i32 = 20;

/// The seconds within which the kubelet starts the application, after a native sidecar with no startup probe.
const HEAD_START: u32 = 2;

/// Whether it is an init container that keeps running. The kubelet starts the application only once it
/// has seen such a one run, which makes each outage about a second longer. So it takes a reason.
pub(crate) fn must_be_native(site: &Site<'_>, config: &Config) -> bool {
    // If the sidecar could not start, the application would register webhooks that no pod serves.
    let awaits_rules = |it: &Webhook| it.kind.is_admission() && it.entry.rules.is_empty();
    let registers_itself = site.webhooks().next().is_none() || site.webhooks().any(awaits_rules);
    // OLM would give an ordinary container the resources in a Subscription.
    config.provides_files() || registers_itself || config.olm
}

/// For how many seconds a new pod's sidecar says that it is not ready.
///
/// When it turns ready, the kubelet probes the other containers and starts their periods anew. Within
/// their initial delay that would put their first probe off, and after it that brings it forward.
pub(crate) fn ready_after(pod: &PodSpec<'_>, config: &Config, is_native: bool) -> Option<u32> {
    let delay = pod.readiness_delay();
    // Behind the startup probe of a sidecar that provides files, there is no telling when they start.
    let applies = (1..=LONGEST_DELAY).contains(&delay) && !config.provides_files();
    applies.then(|| delay.unsigned_abs() + if is_native { HEAD_START } else { 0 })
}

/// It has no volumes yet.
pub(crate) fn of(
    image: &str,
    application: &Application<'_>,
    sidecar: &Sidecar,
    config: &Config,
    is_native: bool,
) -> Value {
    let Sidecar { ordinal, ports, .. } = sidecar;
    let probes = KubeletProbes {
        webhook_port: ports.webhook.into(),
        ready_path: PREFIXED_READY_PATH,
        health_port: ports.health.into(),
    };
    let mut container = container::hardened(&ordinal.name(), image, *ports, probes);
    container::restrict(&mut container["securityContext"]);
    // Whatever this waits is added to the application's own time to Ready.
    container["readinessProbe"]["periodSeconds"] = 1.into();
    if is_native {
        container["restartPolicy"] = "Always".into();
    }
    let flags = config.to_flags().into_iter().map(|flag| as_text(&flag));
    container["args"] = ["sidecar".to_owned()].into_iter().chain(flags).collect();
    container["ports"] =
        json!([{"name": ordinal.health_port_name(), "containerPort": ports.health}]);
    add_hooks(config, is_native, &mut container);
    container["resources"] = resources::in_pod(&application.workload, &application.tuning);
    add_variables(application, sidecar, &mut container);
    // The image has a user of its own, and OpenShift refuses any that it did not assign. But the
    // pod's user overrules the image's.
    if application.workload.pod()["securityContext"]["runAsUser"] == 0 {
        container["securityContext"]["runAsUser"] = USER.into();
    }
    container
}

/// The kubelet would take `$(NAME)` in an argument or a variable for another variable.
pub(crate) fn as_text(text: &str) -> String {
    text.replace('$', "$$")
}

fn add_hooks(config: &Config, is_native: bool, container: &mut Value) {
    let folder = config.control_dir.clone().unwrap_or_default();
    let program = folder.join(SELF_LINK);
    let mut command = vec![json!(program), "sidecar-drain".into(), json!(folder)];
    command.extend((!is_native).then(|| "--wait".into()));
    container["lifecycle"] = json!({"preStop": {"exec": {"command": command}}});
    if config.provides_files() {
        // The link is made after those files. The probe is no GET, since a mesh may send that through
        // a proxy that starts only after the sidecar has.
        container["startupProbe"] = json!({
            "exec": {"command": [program, "--version"]},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 300,
        });
    }
}

fn add_variables(application: &Application<'_>, sidecar: &Sidecar, container: &mut Value) {
    let Application { workload, tuning, .. } = application;
    for (variable, value) in workload.as_owner().variables() {
        set_variable(container, variable, &as_text(&value));
    }
    set_variable(container, GRACE, &format!("{}s", tuning.drain_seconds(workload)));
    if tuning.steer {
        set_variable(container, STEER, if sidecar.ordinal.0 == 0 { "true" } else { "listing" });
    }
    if insists_on_tls13(application.container()) {
        set_variable(container, TLS_MIN_VERSION, "1.3");
    }
    if let Some(suites) = cipher_suites(application.container()) {
        set_variable(container, TLS_CIPHERS, &suites);
    }
    if container["resources"].pointer("/limits/memory").is_some() {
        // Enough for two objects of the largest size, and it halves what bodies can take.
        set_variable(container, BODY_LIMIT, &(8 << 20).to_string());
    }
    // By reference, since a LimitRange or an autoscaler may set it. With none it is the node's memory.
    let limit = json!({"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}});
    push(container, "env", json!({"name": MEMORY_LIMIT, "valueFrom": limit}));
    for variable in &tuning.env {
        set_variable(container, &variable.name, &as_text(&variable.value));
    }
}
