//! The files and flags of each machine's programs.

use anyhow::Result;
use serde_json::{Value, json};

use super::network::{Host, POD_RANGE};
use crate::sandbox::Sandbox;
use crate::tools::Tool;

pub(super) const PAUSE_IMAGE: &str = "evenkeel.invalid/pause:1";

/// The names under which pods reach the API server, and agents the Konnectivity server.
pub(super) const API_NAMES: [&str; 3] = ["10.200.0.1", "10.202.0.1", "kubernetes.default.svc"];
pub(super) const API_SERVER_FLAGS: &str =
    "--service-cluster-ip-range=10.202.0.0/16 --kubelet-preferred-address-types=InternalIP";

/// Settings of the whole machine that the kubelet would write, with the values that it wants.
const MACHINE_SETTINGS: [(&str, u32); 6] = [
    ("kernel/keys/root_maxbytes", 25_000_000),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
];

/// The programs that start on `host` once the API server is ready.
pub(super) fn components(host: &Host) -> Vec<(&'static str, Tool, String)> {
    let (name, address) = (&host.name, host.address());
    let flags = |more: &str| format!("--kubeconfig=inside.conf {more}");
    let mut components = Vec::new();
    if host.is_control_plane() {
        let controllers =
            "--leader-elect=false --root-ca-file=api.crt --flex-volume-plugin-dir=/run/flex
             --service-account-private-key-file=accounts.key";
        components.push(("controllers", Tool::ControllerManager, flags(controllers)));
        components.push(("scheduler", Tool::Scheduler, flags("--leader-elect=false")));
    }
    let proxy = format!(
        "--hostname-override={name} --cluster-cidr={POD_RANGE}
         --conntrack-max-per-core=0 --oom-score-adj=0"
    );
    if host.reaches_pods() {
        components.push(("proxy", Tool::KubeProxy, flags(&proxy)));
    }
    if host.runs_pods {
        let kubelet =
            format!("--hostname-override={name} --node-ip={address} --config={name}/kubelet.json");
        components.push(("kubelet", Tool::Kubelet, flags(&kubelet)));
    }
    components
}

/// kube-proxy wants a Node, also on a machine with no kubelet. This one is never Ready.
pub(super) fn node_without_kubelet(host: &Host) -> Value {
    json!({
        "metadata": {"name": host.name, "labels": {"node.kubernetes.io/exclude-disruption": ""}},
        "spec": {"unschedulable": true},
        "status": {"addresses": [{"type": "InternalIP", "address": host.address()}]},
    })
}

/// Writes the files of a machine that runs pods, into a folder with its name. With a `cgroup_root`, each
/// pod gets a cgroup under it.
pub(super) fn write(sandbox: &Sandbox, host: &Host, cgroup_root: Option<&str>) -> Result<()> {
    let own = |file: &str| format!("{}/{file}", host.name);
    let bridge = json!({
        "type": "bridge",
        "bridge": "pods",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": host.pod_range()},
    });
    sandbox.write(
        &own("cni/pods.conflist"),
        json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}).to_string(),
    )?;
    let quoted = |name| json!(sandbox.path(&own(name)));
    let containerd = format!(
        r#"version = 2
        root = {root}
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = {cni} }}
        "#,
        root = quoted("containerd"),
        cni = quoted("cni"),
    );
    sandbox.write(&own("containerd.toml"), containerd)?;
    let mut kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "volumePluginDir": "/run/flex",
        "resolvConf": "",
        // The machine is not the kubelet's to manage, however full its disk or used its swap.
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"imagefs.available": "0%", "nodefs.available": "0%"},
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "oomScoreAdj": 0,
        // It can take a pod that is deleted by force for one to resize, and crashes if that has no cgroup.
        "featureGates": {"InPlacePodVerticalScaling": false},
    });
    if let Some(root) = cgroup_root {
        kubelet["cgroupsPerQOS"] = true.into();
        kubelet["cgroupRoot"] = format!("/{root}").into();
    }
    sandbox.write(&own("kubelet.json"), kubelet.to_string()).map(drop)
}

/// Hides the real machine's state.
pub(super) fn isolation_script() -> String {
    let mut script = String::from(
        "mount --make-rshared /
        mount -t tmpfs run /run
        mount -t tmpfs lib /var/lib
        mount -t tmpfs log /var/log
        ",
    );
    for (index, (setting, value)) in MACHINE_SETTINGS.iter().enumerate() {
        script += &format!(
            "echo {value} >/run/setting{index}
            if [ -e /proc/sys/{setting} ]; then mount --bind /run/setting{index} /proc/sys/{setting}; fi
            "
        );
    }
    script
}
