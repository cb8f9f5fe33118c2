//! Puts a sidecar into a pod template.

use evenkeel_objects::{Workload, items, text};
use evenkeel_sidecar::{Alias, Config};
use serde_json::{Value, json};

use crate::draft::{Draft, Refusal, map, maps, mount_read_only, push, refusal, remove, set};
use crate::hook::Hook;
use crate::mount::Mount;
use crate::options::Options;
use crate::ports::used_by;
use crate::routing::port_name;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};
use crate::{client_auth, container, resources};

const CONTROL: &str = "control";
const CERTIFICATE: &str = "certificate";
const CLIENT: &str = "client";
const HOOK: &str = "hook";
const TOKEN: &str = "token";

const CONTROL_FOLDER: &str = "/run/evenkeel/control";
/// Every pod has this, and its containers may write there. An `emptyDir` would stop `kubectl drain`.
const SHARED_MEMORY: &str = "/dev/shm";
const CERTIFICATE_FOLDER: &str = "/run/evenkeel/certificate";
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// How long a container's hold lasts when the kubelet restarts it, and no drain comes.
const HOLD_SECONDS: u64 = 10;

const GRACE: &str = "terminationGracePeriodSeconds";

/// Kubernetes counts this as safe, and the `restricted` standard allows it.
const LOW_PORTS: &str = "net.ipv4.ip_unprivileged_port_start";

/// The ports and names that `sidecar` needs, and a pod has already.
pub(crate) fn clashes(site: &Site<'_>, sidecar: &Sidecar) -> Vec<Refusal> {
    let Sidecar { ordinal, ports, .. } = sidecar;
    let mut ours =
        Vec::from([CONTROL, CERTIFICATE, CLIENT, HOOK, TOKEN].map(|it| ordinal.volume(it)));
    ours.extend([ordinal.name(), ordinal.health_port_name()]);
    let mut refusals = Vec::new();
    for application in &site.applications {
        let workload = &application.workload;
        let used = used_by(application);
        let mut causes = Vec::new();
        for (port, flag) in [(ports.webhook, "--port"), (ports.health, "--health-port")] {
            if used.contains(&port) {
                causes
                    .push(format!("it uses the port {port}: give the sidecar another with {flag}"));
            } else if port < 1024 && workload.spec.host_network {
                causes
                    .push(format!("on a node's network the port {port} needs root: change {flag}"));
            }
        }
        let pod = &workload.spec;
        let other_ports = pod.ports().filter(|port| port.number != application.port);
        let names =
            pod.all_containers().map(|it| it.name).chain(pod.volumes.iter().map(|it| it.name));
        for name in names
            .chain(other_ports.map(|it| it.name))
            .filter(|name| ours.iter().any(|it| it == name))
        {
            causes.push(format!("the sidecar needs the name {name}: rename what has it"));
        }
        refusals.extend(
            causes
                .into_iter()
                .map(|cause| refusal(workload.object, &workload.pod_pointer(), cause)),
        );
    }
    refusals
}

/// `at` is the application's place among the site's.
pub(crate) fn add_sidecar(
    options: &Options,
    site: &Site<'_>,
    sidecar: &Sidecar,
    at: usize,
    draft: &mut Draft<'_>,
) {
    let application = &site.applications[at];
    let mount = sidecar.mounts.get(at);
    let client_auth = sidecar.client_auth[at].as_ref();
    let workload = &application.workload;
    let Sidecar { ordinal, ports, .. } = sidecar;
    let mut pod = draft.current(workload.object, &workload.pod_pointer()).clone();
    // One that cannot be chained has been refused.
    let hook = Hook::of(&pod["containers"][application.index]).unwrap_or(Hook::Absent);
    let hook_folder = format!("/{}", ordinal.volume(HOOK));
    let mut config = config(options, application, sidecar, mount, &hook, &hook_folder);
    config.client_dir = client_auth.map(|_| client_auth::FOLDER.into());
    config.check_route = application.checks_route();
    config.may_lead = site.inventory.rbac.may_lead(workload.spec.account());
    // With the node's IPC, every such pod would share that folder.
    let needs_control_volume = workload.spec.host_ipc;
    let shared = format!("{SHARED_MEMORY}/{}", ordinal.name());
    config.control_dir = Some(if needs_control_volume { CONTROL_FOLDER } else { &shared }.into());

    let in_memory = || json!({"emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}});

    let (image, is_native) = (application.image(options), container::must_be_native(site, &config));
    config.ready_after = container::ready_after(&workload.spec, &config, is_native);
    let mut container = container::of(image, application, sidecar, &config, is_native);
    for (is_needed, purpose, folder, mut volume) in [
        (needs_control_volume, CONTROL, CONTROL_FOLDER, in_memory()),
        (mount.is_some(), CERTIFICATE, CERTIFICATE_FOLDER, in_memory()),
        (client_auth.is_some(), CLIENT, client_auth::FOLDER, in_memory()),
        (config.hook_dir.is_some(), HOOK, &hook_folder, json!({"emptyDir": {}})),
        (may_lack_token(site, workload), TOKEN, TOKEN_FOLDER, token()),
    ] {
        if is_needed {
            volume["name"] = ordinal.volume(purpose).into();
            let mount = json!({"name": volume["name"], "mountPath": folder});
            push(&mut container, "volumeMounts", mount);
            push(&mut pod, "volumes", volume);
        }
    }
    if let Some(client_auth) = client_auth {
        client_auth.equip(&mut container);
        client_auth.redirect(&mut pod["containers"][application.index], &ordinal.volume(CLIENT));
    }
    let has_made_room = resources::make_room(&mut pod, &container);
    // Last, so that the sidecars that it may need for its network start before it, and so that kubectl
    // still takes the application for the pod's default container.
    let list = if is_native { "initContainers" } else { "containers" };
    push(&mut pod, list, container);

    let container = &mut pod["containers"][application.index];
    map(container, "lifecycle")["preStop"] =
        hook.after_drain(&workload.spec, ports.health, &hook_folder);
    let hook_change = Hook::in_input(application).unwrap_or(Hook::Absent).change();
    if config.hook_dir.is_some() {
        mount_read_only(container, &ordinal.volume(HOOK), &hook_folder);
    }
    move_port_name(application, &port_name(site, sidecar), ports.webhook, container);
    let added = format!("added the sidecar, on ports {} and {}", ports.webhook, ports.health);
    let mut changes = vec![added, hook_change.into()];
    changes.extend(client_auth.map(|it| it.change()));
    changes.extend(has_made_room.then(|| "the pod's own resources grow by the sidecar's".into()));
    if client_auth.is_some_and(|it| it.takes_any_name()) {
        draft.warn(format!(
            "{}: any certificate from the callers' CA is accepted: if the application took only some \
             names, give them with --client-name", workload.object.reference()
        ));
    }
    if ports.webhook < 1024 {
        allow_low_port(ports.webhook, &mut pod);
        changes.push(format!("its {LOW_PORTS} lets the sidecar listen on {}", ports.webhook));
    }
    if let Some(mount) = mount {
        take_over(mount, &ordinal.volume(CERTIFICATE), application, &mut pod);
        changes.push(format!(
            "the volume {} gives way to a certificate that only the sidecar accepts, so serve no \
             other port with it",
            mount.volume
        ));
        changes
            .extend(mount.aliases.iter().map(|(name, file)| format!("finds {file} as {name} too")));
    }
    for what in changes {
        set(draft.change(workload.object, what), workload.template, "spec", pod.clone());
    }
}

/// Keeps the pod's other containers up through the drain, since the application may need them.
pub(crate) fn hold_the_rest(workload: &Workload<'_>, health_port: u16, draft: &mut Draft<'_>) {
    for (at, container) in workload.spec.containers.iter().enumerate() {
        let pointer = format!("{}/containers/{at}", workload.pod_pointer());
        let hook = match Hook::of(draft.current(workload.object, &pointer)) {
            Ok(Hook::Absent) => Hook::Sleep(0),
            Ok(sleep @ Hook::Sleep(_)) => sleep,
            _ => continue,
        };
        let what = format!("its container {:?} stays up until the drain is over", container.name);
        if let Some(container) = draft.change(workload.object, what).pointer_mut(&pointer) {
            map(container, "lifecycle")["preStop"] =
                hook.after_drain(&workload.spec, health_port, "");
        }
    }
}

/// Makes the grace period `seconds` longer than it is in the input.
pub(crate) fn lengthen_grace(workload: &Workload<'_>, seconds: u64, draft: &mut Draft<'_>) {
    let grace = workload.spec.grace().saturating_add(seconds);
    let changed = draft.change(workload.object, format!("its grace period is now {grace} s"));
    set(changed, &workload.pod_pointer(), GRACE, grace);
}

/// Keeps a container that fails its probe from getting the drain's time too before it is restarted.
pub(crate) fn keep_restarts_quick(workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let grace = workload.spec.grace().saturating_add(HOLD_SECONDS);
    for list in ["containers", "initContainers"] {
        for at in 0..items(&workload.pod()[list]).len() {
            for probe in ["livenessProbe", "startupProbe"] {
                let pointer = format!("{}/{list}/{at}/{probe}", workload.pod_pointer());
                let probe = workload.object.at(&pointer);
                if probe.is_object() && probe[GRACE].is_null() {
                    let what = format!("a container that fails its probe gets {grace} s to stop");
                    set(draft.change(workload.object, what), &pointer, GRACE, grace);
                }
            }
        }
    }
}

/// A pod with pull secrets of its own no longer gets those of its account, so it is given them too.
pub(crate) fn add_pull_secrets(
    site: &Site<'_>,
    workload: &Workload<'_>,
    names: &[String],
    draft: &mut Draft<'_>,
) {
    const KEY: &str = "imagePullSecrets";
    let object = workload.object;
    if names.is_empty() {
        return;
    }
    let mut secrets = items(&workload.pod()[KEY]).to_vec();
    if secrets.is_empty() {
        let account = site.find("ServiceAccount", workload.spec.account());
        secrets.extend(account.into_iter().flat_map(|it| items(&it.value[KEY])).cloned());
        draft.warn(format!(
            "{} no longer gets pull secrets that serviceaccount/{} has from outside this input: give \
             those with --pull-secret too",
            object.reference(),
            workload.spec.account()
        ));
    }
    for name in names {
        if secrets.iter().all(|secret| secret["name"] != **name) {
            secrets.push(json!({"name": name}));
        }
    }
    let changed = draft.change(object, format!("pulls images with {} too", names.join(", ")));
    set(changed, &workload.pod_pointer(), KEY, secrets);
}

/// An annotation of a workload's pods, after the changes so far. It is empty if they have none.
pub(crate) fn annotation_so_far(workload: &Workload<'_>, key: &str, draft: &Draft<'_>) -> String {
    text(&draft.current(workload.object, &workload.annotations_pointer())[key]).trim().into()
}

/// Sets an annotation of a workload's pods, which is the change that `what` describes.
pub(crate) fn annotate(
    workload: &Workload<'_>,
    key: &str,
    text: String,
    what: &str,
    draft: &mut Draft<'_>,
) {
    let pointer = format!("{}/metadata", workload.template);
    let metadata = draft.change(workload.object, what).pointer_mut(&pointer);
    if let Some(metadata) = metadata.filter(|metadata| metadata.is_object()) {
        map(metadata, "annotations")[key] = text.into();
    }
}

fn config(
    options: &Options,
    application: &Application<'_>,
    sidecar: &Sidecar,
    mount: Option<&Mount>,
    hook: &Hook,
    hook_folder: &str,
) -> Config {
    let is_plain = options.plain_http && !sidecar.config.follows_application();
    let scheme = if is_plain { "http" } else { "https" };
    let aliases = mount.iter().flat_map(|mount| &mount.aliases);
    Config {
        // This always parses.
        upstream: format!("{scheme}://127.0.0.1:{}", application.port).parse().unwrap_or_default(),
        cert_dir: mount.map(|_| CERTIFICATE_FOLDER.into()),
        aliases: aliases.map(|(name, file)| Alias { name: name.clone(), file }).collect(),
        application_grace: Some(application.workload.spec.grace()),
        hook_dir: matches!(hook, Hook::Command(_)).then(|| hook_folder.into()),
        after_hold: match hook {
            Hook::Request { url, .. } => Some(url.clone()),
            _ => None,
        },
        ..sidecar.config.clone()
    }
}

/// The sidecar's port is declared on the application's container, because before Kubernetes 1.33 a
/// Service does not find a name among a native sidecar's ports.
fn move_port_name(application: &Application<'_>, name: &str, port: u16, container: &mut Value) {
    if application.port_name == Some(name) {
        maps(container, "/ports")
            .filter(|port| port["name"] == name)
            .for_each(|port| remove(port, "", "name"));
        for user in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart"] {
            for by in ["httpGet", "tcpSocket"] {
                let action = format!("/{user}/{by}");
                if container.pointer(&action).is_some_and(|action| action["port"] == name) {
                    set(container, &action, "port", application.port);
                }
            }
        }
    }
    push(container, "ports", json!({"name": name, "containerPort": port}));
}

fn allow_low_port(port: u16, pod: &mut Value) {
    let context = map(pod, "securityContext");
    let start = maps(context, "/sysctls").find(|sysctl| sysctl["name"] == LOW_PORTS);
    match start {
        Some(start) => {
            let old = start["value"].as_str().and_then(|old| old.parse().ok()).unwrap_or(port);
            start["value"] = port.min(old).to_string().into();
        }
        // Not `port`: some runtimes start from 0, and the application may count on that.
        None => push(context, "sysctls", json!({"name": LOW_PORTS, "value": "0"})),
    }
}

/// Other containers keep the old volume, if they use it.
fn take_over(mount: &Mount, volume: &str, application: &Application<'_>, pod: &mut Value) {
    let is_old = |each: &Value| each["name"] == *mount.volume;
    let container = &mut pod["containers"][application.index];
    for each in maps(container, "/volumeMounts").filter(|each| is_old(each)) {
        each["name"] = volume.into();
        if mount.is_subfolder {
            remove(each, "", "subPath");
        }
    }
    let mut containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    let is_used = containers.any(|container| items(&container["volumeMounts"]).iter().any(is_old));
    if let Some(volumes) = pod["volumes"].as_array_mut().filter(|_| !is_used) {
        volumes.retain(|volume| !is_old(volume));
    }
}

fn may_lack_token(site: &Site<'_>, workload: &Workload<'_>) -> bool {
    let name = workload.spec.account();
    // An account that is not in the input may say anything.
    let account = site.find("ServiceAccount", name);
    let by_account =
        account.map_or(name == "default", |it| it.value["automountServiceAccountToken"] != false);
    !workload.spec.automount_service_account_token.unwrap_or(by_account)
}

/// What Kubernetes mounts by itself, for the sidecar alone.
fn token() -> Value {
    let namespace = json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
    json!({"projected": {"sources": [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]}})
}
