//! The files and flags of the node's programs.

use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::json;

use crate::sandbox::Sandbox;
use crate::tools::Tool;

pub(super) const NODE_IP: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
pub(super) const PAUSE_IMAGE: &str = "evenkeel.invalid/pause:1";
const POD_RANGE: &str = "10.201.0.0/22";

/// How every Service's address starts.
pub(super) const SERVICE_PREFIX: &str = "10.202.";

/// The names under which pods reach the API server.
pub(super) const API_NAMES: [&str; 2] = ["10.202.0.1", "kubernetes.default.svc"];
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

/// The programs that start once the API server is ready.
pub(super) fn components() -> [(&'static str, Tool, String); 4] {
    let flags = |more: &str| format!("--kubeconfig=inside.conf {more}");
    let controllers =
        "--leader-elect=false --root-ca-file=api.crt --flex-volume-plugin-dir=/run/flex
         --service-account-private-key-file=accounts.key";
    let proxy = format!(
        "--hostname-override=node --cluster-cidr={POD_RANGE}
         --conntrack-max-per-core=0 --oom-score-adj=0"
    );
    let kubelet = format!("--hostname-override=node --node-ip={NODE_IP} --config=kubelet.json");
    [
        ("controllers", Tool::ControllerManager, flags(controllers)),
        ("scheduler", Tool::Scheduler, flags("--leader-elect=false")),
        ("proxy", Tool::KubeProxy, flags(&proxy)),
        ("kubelet", Tool::Kubelet, flags(&kubelet)),
    ]
}

pub(super) fn write(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("prepare.sh", prepare_script())?;
    let bridge = json!({
        "type": "bridge",
        "bridge": "pods",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": POD_RANGE},
    });
    sandbox.write(
        "cni/pods.conflist",
        json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}).to_string(),
    )?;
    let quoted = |name| json!(sandbox.path(name));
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
    sandbox.write("containerd.toml", containerd)?;
    let kubelet = json!({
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
    });
    sandbox.write("kubelet.json", kubelet.to_string()).map(drop)
}

/// Hides the machine's own state, and makes a network whose default route leads nowhere.
fn prepare_script() -> String {
    let mut script = format!(
        "mount --make-rshared /
        mount -t tmpfs run /run
        mount -t tmpfs lib /var/lib
        mount -t tmpfs log /var/log
        ip link set lo up
        ip link add name node up type bridge
        ip address add {NODE_IP}/24 dev node
        ip route add default dev node
        "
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
