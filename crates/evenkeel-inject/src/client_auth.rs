//! Puts the sidecar in front of an application that demands a client certificate.
//!
//! The API server's certificate ends at the sidecar. So the sidecar checks it, against the CA that the
//! application had, and the application is pointed at a CA that only the sidecar has a certificate from.

use evenkeel_core::install::container::{CLIENT_CA, CLIENT_NAMES, set_variable};
use evenkeel_core::text::comma_separated;

use evenkeel_sidecar::FILES;
use serde_json::Value;

use crate::arguments::{Setting, Words, settings};
use crate::draft::{Refusal, maps, mount_read_only, push};
use crate::mount::USUAL_FOLDER;
use crate::options::Options;
use crate::site::Application;

/// Where both containers have the sidecar's client certificate and its CA.
pub(crate) const FOLDER: &str = "/run/evenkeel/client";

/// Where the sidecar has the volume with the callers' CA.
const CALLERS: &str = "/run/evenkeel/callers";

/// How an application checks its callers.
pub(crate) struct ClientAuth {
    /// The flag or variable that names the CA's file, and what it is set to.
    setting: String,
    value: String,
    /// What it is to be set to.
    new_value: String,
    /// The application's mount that holds the file.
    pub mount: Value,
    /// The rest of the file's path, which is empty if it is mounted by itself.
    rest: String,
    names: Vec<String>,
}

/// The flag or variable by which `application` asks for a client certificate, perhaps on another port.
pub(crate) fn demand<'a>(application: &Application<'a>) -> Option<&'a str> {
    const OFF: [&str; 3] = ["false", "none", "noclientcert"];
    let asks_for_one = |setting: &Setting<'_>| {
        let words = Words::of(setting.name);
        (names_a_ca(setting)
            || words.has_pair("client", &["auth", "verification"])
            || words.has_pair("verify", &["client"])
            || words.has_pair("require", &["client"])
            || (words.has_pair("client", &["cert"]) && words.has_pair("cert", &["auth"]))
            || words.has_any(&["mtls"]))
            && !OFF.contains(&&*setting.value.to_lowercase())
    };
    of_webhooks(application).find(asks_for_one).map(|setting| setting.name)
}

impl ClientAuth {
    /// `None` if the user has not asked for it, or `application` wants no certificate.
    pub fn find(options: &Options, application: &Application<'_>) -> Result<Option<Self>, Refusal> {
        if !options.client_auth || demand(application).is_none() {
            return Ok(None);
        }
        let mut named = Vec::from_iter(of_webhooks(application).filter(names_a_ca));
        // A flag and the variable that it expands.
        named.dedup_by_key(|setting| setting.value);
        let Some(Setting { name, value }) =
            named.first().filter(|it| named.len() == 1 && !it.value.contains(','))
        else {
            return Err(application.refuse(
                "its flags and variables must name just one file with the callers' CA, which the \
                 sidecar then takes over: put all the CAs in one, or say --mode pod",
            ));
        };
        let [ca, ..] = FILES;
        let mut path = (*value).to_owned();
        let mut new_value = format!("{FOLDER}/{ca}");
        // controller-runtime joins a relative name to its certificate's folder.
        if let Some(folder) = certificate_folder(application).filter(|_| !value.starts_with('/')) {
            let up = "../".repeat(folder.split('/').filter(|step| !step.is_empty()).count());
            path = format!("{}/{value}", folder.trim_end_matches('/'));
            new_value = format!("{up}{}", &new_value[1..]);
        }
        let path = cleaned(&path);
        let (mount, rest) = mount_of(application, &path).ok_or_else(|| {
            application.refuse(format!(
                "its {name} is {value:?}, which is in none of its volumes, so the sidecar cannot \
                 read it: mount the CA, and give its whole path"
            ))
        })?;
        let given =
            of_webhooks(application).filter(names_callers).flat_map(|it| comma_separated(it.value));
        let mut names = options.client_names.clone();
        names.extend(given.filter(|_| options.client_names.is_empty()));
        let setting = (*name).to_owned();
        let value = (*value).to_owned();
        Ok(Some(Self { setting, value, new_value, mount: mount.clone(), rest: rest.into(), names }))
    }

    /// Whether any certificate from the CA will do.
    pub fn takes_any_name(&self) -> bool {
        self.names.is_empty()
    }

    pub fn change(&self) -> String {
        format!(
            "the sidecar checks callers against {}, and its {} now lets in only the sidecar",
            self.value, self.setting
        )
    }

    pub fn equip(&self, sidecar: &mut Value) {
        let mut mount = self.mount.clone();
        mount["mountPath"] = CALLERS.into();
        mount["readOnly"] = true.into();
        push(sidecar, "volumeMounts", mount);
        set_variable(sidecar, CLIENT_CA, &format!("{CALLERS}{}", self.rest));
        if !self.takes_any_name() {
            set_variable(sidecar, CLIENT_NAMES, &self.names.join(",").replace('$', "$$"));
        }
    }

    /// Has the `application` trust the CA in `volume`, in place of the callers'.
    pub fn redirect(&self, application: &mut Value, volume: &str) {
        mount_read_only(application, volume, FOLDER);
        for variable in maps(application, "/env").filter(|it| it["name"] == *self.setting) {
            variable["value"] = self.new_value.clone().into();
        }
        let mut is_next = false;
        for list in ["/command", "/args"] {
            let line = application.pointer_mut(list).and_then(Value::as_array_mut);
            for item in line.into_iter().flatten() {
                if let Value::String(text) = item {
                    *text = self.with_new_value(text, &mut is_next);
                }
            }
        }
    }

    /// `text` is one argument, or a shell's whole command. `is_next` says whether the flag's value is due.
    fn with_new_value(&self, text: &str, is_next: &mut bool) -> String {
        let mut rewritten = String::new();
        for piece in text.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            let joined = word.strip_prefix(&self.setting).is_some_and(|rest| rest.starts_with('='));
            if joined {
                rewritten += &format!("{}={}", self.setting, self.new_value);
            } else if *is_next && !word.is_empty() {
                rewritten += &self.new_value;
            } else {
                rewritten += word;
            }
            rewritten += &piece[word.len()..];
            *is_next = word == self.setting || (*is_next && word.is_empty());
        }
        rewritten
    }
}

fn of_webhooks<'a>(application: &Application<'a>) -> impl Iterator<Item = Setting<'a>> + use<'a> {
    settings(application.container())
        .into_iter()
        .filter(|it| !Words::of(it.name).has_any(&["metrics"]))
}

fn names_a_ca(Setting { name, value }: &Setting<'_>) -> bool {
    Words::of(name).has_pair("client", &["ca"]) && !value.is_empty()
}

/// As Gatekeeper's `--client-cn-name` and cert-manager's `--client-subject-names` do.
fn names_callers(setting: &Setting<'_>) -> bool {
    Words::of(setting.name).has_pair("client", &["cn", "common", "subject"])
}

fn certificate_folder<'a>(application: &Application<'a>) -> Option<&'a str> {
    let is_a_folder = |it: &Setting<'_>| Words::of(it.name).has_pair("cert", &["dir", "path"]);
    let named = of_webhooks(application).find(is_a_folder).map(|setting| setting.value);
    let mut folders = application.container().volume_mounts.iter().map(|mount| mount.mount_path);
    named.or_else(|| folders.find(|folder| folder.contains(USUAL_FOLDER)))
}

/// The innermost mount that holds `path`, and the rest of that from its slash on.
fn mount_of<'a, 'p>(application: &Application<'a>, path: &'p str) -> Option<(&'a Value, &'p str)> {
    let mounts = application.container().volume_mounts.iter().enumerate();
    let holding = mounts.filter_map(|(at, mount)| {
        let rest = path.strip_prefix(mount.mount_path.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then_some((at, rest))
    });
    let (at, rest) = holding.min_by_key(|(_, rest)| rest.len())?;
    Some((application.object().at(&format!("{}/volumeMounts/{at}", application.pointer())), rest))
}

/// `path` with no `.`, `..` or doubled slash, as Go makes it.
fn cleaned(path: &str) -> String {
    let mut steps = Vec::new();
    for step in path.split('/').filter(|step| !["", "."].contains(step)) {
        match step {
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, steps.join("/"))
}
