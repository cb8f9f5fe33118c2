//! Gives the application a `preStop` hook that waits for the drain, and then does what its own did.
//!
//! A container has one such hook. A request is chained by a redirect, which the kubelet follows, and
//! a command by a copy of this program, which needs no shell. With several sidecars in front of one
//! container, each takes the hook of the one before for the application's own.

use evenkeel_objects::{PodSpec, items, text};
use evenkeel_sidecar::{HOLD_AT_LEAST, HOLD_PATH, SELF_LINK};
use http::Uri;
use serde_json::{Value, json};

use crate::site::Application;

/// The kubelet knows no address for a pod on the node's network, and would fail each hold at once.
pub(crate) const HOST_ON_A_NODE: &str = "127.0.0.1";

/// The hook that a container has so far.
#[derive(Debug, PartialEq)]
pub(crate) enum Hook {
    Absent,
    /// It waits this many seconds, in place of a drain.
    Sleep(u16),
    Command(Vec<Value>),
    Request {
        url: Uri,
        headers: Value,
    },
}

/// Why a hook cannot follow the drain.
#[derive(Debug, thiserror::Error)]
#[error(
    "its preStop hook is no command, and no plain GET of a port on the pod, so it cannot be run after \
     the drain: make it one, or say --mode pod"
)]
pub(crate) struct Unchainable;

impl Hook {
    /// The hook that `application` has before any edit.
    pub fn in_input(application: &Application<'_>) -> Result<Self, Unchainable> {
        Self::of(application.object().at(&application.pointer()))
    }

    pub fn of(container: &Value) -> Result<Self, Unchainable> {
        let hook = &container["lifecycle"]["preStop"];
        let command = items(&hook["exec"]["command"]);
        if hook.is_null() {
            Ok(Self::Absent)
        } else if let Some(seconds) = hook["sleep"]["seconds"].as_f64().or(time_slept(command)) {
            Ok(Self::Sleep(seconds.ceil() as u16))
        } else if !command.is_empty() {
            Ok(Self::Command(command.to_vec()))
        } else {
            let url = url_of(&hook["httpGet"], container).ok_or(Unchainable)?;
            Ok(Self::Request { url, headers: hook["httpGet"]["httpHeaders"].clone() })
        }
    }

    /// The hook that takes its place. `folder` is where a command finds this program.
    pub fn after_drain(&self, pod: &PodSpec<'_>, health_port: u16, folder: &str) -> Value {
        // A drain says nothing of other traffic, or of what else the sleep was for.
        if let Self::Sleep(seconds) = self {
            return hold(pod, health_port, &format!("?{HOLD_AT_LEAST}{seconds}"));
        }
        if let Self::Command(own) = self {
            let program = format!("{folder}/{SELF_LINK}");
            let port = format!("--port={health_port}");
            let ours = [&program, "sidecar-hold", &port, "--"];
            let command = Value::from_iter(ours.map(Value::from).into_iter().chain(own.clone()));
            return json!({"exec": {"command": command}});
        }
        let mut hook = hold(pod, health_port, "");
        if let Self::Request { headers: headers @ Value::Array(_), .. } = self {
            hook["httpGet"]["httpHeaders"] = headers.clone();
        }
        hook
    }

    /// What the user is told of that.
    pub fn change(&self) -> &'static str {
        match self {
            Self::Absent => {
                "added a preStop hook that holds the application until the drain is over"
            }
            Self::Sleep(_) => "its preStop hook now waits for the drain too",
            Self::Command(_) | Self::Request { .. } => "its preStop hook now runs after the drain",
        }
    }
}

/// A hook that waits for the drain.
fn hold(pod: &PodSpec<'_>, health_port: u16, query: &str) -> Value {
    let mut hook = json!({"httpGet": {"path": format!("{HOLD_PATH}{query}"), "port": health_port}});
    if pod.host_network {
        hook["httpGet"]["host"] = HOST_ON_A_NODE.into();
    }
    hook
}

/// The seconds that `command` takes, if it only sleeps.
fn time_slept(command: &[Value]) -> Option<f64> {
    let words = command.iter().filter_map(Value::as_str);
    let words = Vec::from_iter(words.flat_map(str::split_whitespace));
    let is = |word: &str, program| {
        word.trim_start_matches("/usr").trim_start_matches("/bin/") == program
    };
    let run = match &words[..] {
        [shell, "-c", rest @ ..] if is(shell, "sh") || is(shell, "bash") => rest,
        all => all,
    };
    let [program, time] = run else { return None };
    let unit = if time.ends_with('m') { 60.0 } else { 1.0 };
    let count: f64 = time.trim_end_matches(['s', 'm']).parse().ok()?;
    is(program, "sleep").then_some(count * unit)
}

/// The kubelet follows a redirect only on the host that it asked, which is the pod.
fn url_of(request: &Value, container: &Value) -> Option<Uri> {
    let sets_host = |header: &Value| text(&header["name"]).eq_ignore_ascii_case("host");
    let is_ours =
        request["host"] == HOST_ON_A_NODE && text(&request["path"]).starts_with(HOLD_PATH);
    if !(is_ours || text(&request["host"]).is_empty())
        || items(&request["httpHeaders"]).iter().any(sets_host)
    {
        return None;
    }
    let named = items(&container["ports"])
        .iter()
        .find(|port| port["name"] == request["port"] && port["name"].is_string());
    let port = named.map_or(&request["port"], |port| &port["containerPort"]).as_u64()?;
    let scheme = if request["scheme"] == "HTTPS" { "https" } else { "http" };
    let path = text(&request["path"]).trim_start_matches('/');
    format!("{scheme}://localhost:{port}/{path}").parse().ok()
}
