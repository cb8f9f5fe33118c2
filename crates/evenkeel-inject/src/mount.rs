//! Finds where the application reads its certificate, and under which names.

use std::collections::BTreeMap;

use evenkeel_objects::items;
use evenkeel_sidecar::{FILES, is_file_name};
use serde_json::Value;

use crate::draft::Refusal;
use crate::site::{Application, Site};

/// Where controller-runtime looks.
pub(crate) const USUAL_FOLDER: &str = "k8s-webhook-server/serving-certs";

/// Words for a certificate that is not the webhook's.
pub(crate) const OTHER_USES: [&str; 2] = ["metrics", "client"];

/// The volume that the sidecar's own takes the place of.
#[derive(Debug)]
pub(crate) struct Mount {
    pub volume: String,
    /// The Secret that it showed.
    pub secret: Option<String>,
    /// Whether the application's one mount shows a folder inside it.
    pub is_subfolder: bool,
    /// The other names that the application knows the [`FILES`] by.
    pub aliases: BTreeMap<String, &'static str>,
}

pub(crate) fn find(
    site: &Site<'_>,
    application: &Application<'_>,
    named: Option<&str>,
) -> Result<Mount, Refusal> {
    let refuse = |cause: String| application.refuse(cause);
    let mounts_of = |volume: &Value| {
        let mounts = items(&application.container()["volumeMounts"]).iter();
        Vec::from_iter(mounts.filter(|mount| mount["name"] == volume["name"]))
    };
    let mut volumes = Vec::from_iter(items(&application.workload.pod()["volumes"]));
    volumes.retain(|volume| !mounts_of(volume).is_empty());
    // The flag may be meant for another workload of the input.
    let named = named.filter(|name| volumes.iter().any(|volume| volume["name"] == *name));
    volumes.retain(|volume| named.is_none_or(|name| volume["name"] == name));
    let says = |volume: &Value, words: &[&str]| {
        let paths = mounts_of(volume).into_iter().map(|mount| &mount["mountPath"]);
        let mut texts = paths.chain([&volume["name"], &volume["secret"]["secretName"]]);
        texts.any(|text| words.iter().any(|word| text_of(text).contains(word)))
    };
    let is_a_secret = |volume: &Value, words| volume["secret"].is_object() && says(volume, words);
    // The first sign that any volume has settles it.
    let signs: [&dyn Fn(&Value) -> bool; 4] = [
        &|volume| named.is_some() || says(volume, &[USUAL_FOLDER]),
        &|volume| is_issued_for(site, text_of(&volume["secret"]["secretName"])),
        &|volume| is_a_secret(volume, &["webhook", "admission"]) && says(volume, &["cert", "tls"]),
        &|volume| is_a_secret(volume, &["cert", "tls", "ssl"]) && !says(volume, &OTHER_USES),
    ];
    let having = |sign: &&dyn Fn(&Value) -> bool| {
        Vec::from_iter(volumes.iter().copied().filter(|volume| sign(volume)))
    };
    let volume = match signs.iter().map(having).find(|found| !found.is_empty()).as_deref() {
        Some([volume]) => *volume,
        Some(several) => {
            let names = Vec::from_iter(several.iter().map(|volume| text_of(&volume["name"])));
            return Err(refuse(format!(
                "any of the volumes {} may hold its certificate: name one with --cert-volume",
                names.join(", ")
            )));
        }
        None => {
            return Err(application.refuse(
                "it mounts no Secret that looks like a certificate: name the volume that it reads \
                 one from with --cert-volume, or if it speaks HTTP, say --plain-http",
            ));
        }
    };
    let name = text_of(&volume["name"]);
    if volume["projected"].is_object() {
        return Err(refuse(format!(
            "its certificate is in the projected volume {name}, whose other files would be lost: \
             mount the Secret as a volume of its own"
        )));
    }
    let (mounts, mut aliases) = (mounts_of(volume), BTreeMap::new());
    let subfolder = subfolder(volume, &mounts);
    let mut files = file_names(site, application, volume, &mounts);
    files.retain(|file, _| Some(*file) != subfolder);
    for (&file, origin) in files.iter().filter(|(file, _)| !FILES.contains(file)) {
        let is_paired = |stem: &str| {
            ["crt", "key"].iter().all(|end| files.contains_key(&*format!("{stem}.{end}")))
        };
        let stands_for = stands_for(origin, is_paired).filter(|_| is_file_name(file));
        let stands_for = stands_for.ok_or_else(|| {
            refuse(format!(
                "it may read {file:?} from the volume {name}, where the sidecar writes only a \
                 certificate, its key and its CA: call those tls.crt, tls.key and ca.crt, and \
                 move any other file to another volume"
            ))
        })?;
        aliases.insert(file.to_owned(), stands_for);
    }
    let secret = volume["secret"]["secretName"].as_str().map(str::to_owned);
    Ok(Mount { volume: name.into(), secret, is_subfolder: subfolder.is_some(), aliases })
}

/// The `subPath` of a volume's only mount, if that is a folder. A Secret's keys are all files.
fn subfolder<'a>(volume: &Value, mounts: &[&'a Value]) -> Option<&'a str> {
    let [mount] = mounts else { return None };
    let is_a_folder = |path: &&str| !path.contains('.') && stands_for(path, |_| false).is_none();
    mount["subPath"].as_str().filter(|_| !volume["secret"].is_object()).filter(is_a_folder)
}

/// Whether cert-manager or service-ca is asked to fill `secret` for one of the site's Services.
pub(crate) fn is_issued_for(site: &Site<'_>, secret: &str) -> bool {
    site.routes.iter().any(|route| {
        let host = Value::from(route.reference.host());
        let mut certificates = site.inventory.all("Certificate", site.namespace());
        let mut asked = route.service.labels("/metadata/annotations").into_iter();
        asked.any(|(key, name)| {
            key.ends_with("openshift.io/serving-cert-secret-name") && name == secret
        }) || certificates.any(|certificate| {
            certificate.text("/spec/secretName") == secret
                && certificate.items("/spec/dnsNames").contains(&host)
        })
    })
}

/// Each name under which the application may look for a file, with the Secret's key for it.
fn file_names<'a>(
    site: &Site<'a>,
    application: &Application<'a>,
    volume: &'a Value,
    mounts: &[&'a Value],
) -> BTreeMap<&'a str, &'a str> {
    let container = application.container();
    let values = items(&container["env"]).iter().map(|variable| &variable["value"]);
    let words = items(&container["command"]).iter().chain(items(&container["args"])).chain(values);
    let mut names = Vec::new();
    for mount in mounts {
        names.extend(mount["subPath"].as_str().filter(|name| !name.is_empty()));
        let folder = format!("{}/", text_of(&mount["mountPath"]).trim_end_matches('/'));
        let rests = words.clone().flat_map(|word| text_of(word).split(&folder).skip(1));
        let ends = |c: char| c.is_whitespace() || ",;:\"'".contains(c);
        names.extend(rests.filter_map(|rest| rest.split(ends).next()).filter(|n| !n.is_empty()));
    }
    let mut secrets = site.inventory.all("Secret", site.namespace());
    if let Some(secret) = secrets.find(|secret| volume["secret"]["secretName"] == secret.name()) {
        let data = ["/data", "/stringData"].into_iter().filter_map(|at| secret.at(at).as_object());
        names.extend(data.flat_map(|data| data.keys().map(String::as_str)));
    }
    let renamed = items(&volume["secret"]["items"]).iter();
    let renamed = renamed.map(|item| (text_of(&item["path"]), text_of(&item["key"])));
    names.into_iter().map(|name| (name, name)).chain(renamed).collect()
}

/// Which of the [`FILES`] a name means, if that is plain to see. `is_paired` says whether a stem
/// has both a `.crt` and a `.key`.
fn stands_for(name: &str, is_paired: impl Fn(&str) -> bool) -> Option<&'static str> {
    const CA: [&str; 4] = ["ca", "cacert", "root", "rootca"];
    const CERTIFICATE: [&str; 3] = ["cert", "certificate", "crt"];
    const NEUTRAL: [&str; 8] =
        ["admission", "pem", "private", "server", "serving", "ssl", "tls", "webhook"];
    let lowercase = name.to_lowercase();
    let words = Vec::from_iter(lowercase.split(['-', '_', '.']));
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let known = [&CA[..], &CERTIFICATE, &NEUTRAL, &["key"]].concat();
    let is_ours = words.iter().all(|word| known.contains(word))
        || (name.rsplit_once('.').is_some_and(|(stem, _)| is_paired(stem)) && !has(&["client"]));
    let [ca, key, certificate] = FILES;
    match (has(&CA), has(&["key"]), has(&CERTIFICATE)) {
        (true, false, _) => Some(ca),
        (false, true, false) => Some(key),
        (false, false, true) => Some(certificate),
        _ => None,
    }
    .filter(|_| is_ours)
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
