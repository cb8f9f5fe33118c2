//! Finds where the application reads its certificate, and under which names.

use std::collections::BTreeMap;

use evenkeel_objects::{Volume, VolumeMount};
use evenkeel_sidecar::{FILES, is_file_name};
use serde_json::Value;

use crate::draft::Refusal;
use crate::links::Link;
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
    let mounts_of = |volume: &Volume<'_>| application.container().mounts_of(volume.name);
    let mut volumes = Vec::from_iter(&application.workload.spec.volumes);
    volumes.retain(|volume| !mounts_of(volume).is_empty());
    // The flag may be meant for another workload of the input.
    let named = named.filter(|name| volumes.iter().any(|volume| volume.name == *name));
    volumes.retain(|volume| named.is_none_or(|name| volume.name == name));
    let says = |volume: &Volume<'_>, words: &[&str]| {
        let has_one = |text: &str| words.iter().any(|word| text.contains(word));
        mounts_of(volume).iter().any(|mount| has_one(mount.mount_path))
            || has_one(volume.name)
            || volume.secret_name().is_some_and(has_one)
    };
    let is_a_secret = |volume: &Volume<'_>, words| volume.secret.is_some() && says(volume, words);
    // The first sign that any volume has settles it.
    let signs: [&dyn Fn(&Volume<'_>) -> bool; 4] = [
        &|volume| named.is_some() || says(volume, &[USUAL_FOLDER]),
        &|volume| volume.secret_name().is_some_and(|secret| is_issued_for(site, secret)),
        &|volume| is_a_secret(volume, &["webhook", "admission"]) && says(volume, &["cert", "tls"]),
        &|volume| is_a_secret(volume, &["cert", "tls", "ssl"]) && !says(volume, &OTHER_USES),
    ];
    let having = |sign: &&dyn Fn(&Volume<'_>) -> bool| {
        Vec::from_iter(volumes.iter().copied().filter(|volume| sign(volume)))
    };
    let volume = match signs.iter().map(having).find(|found| !found.is_empty()).as_deref() {
        Some([volume]) => *volume,
        Some(several) => {
            let names = Vec::from_iter(several.iter().map(|volume| volume.name));
            return Err(application.refuse(format!(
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
    let name = volume.name;
    if volume.is_projected() {
        return Err(application.refuse(format!(
            "its certificate is in the projected volume {name}, whose other files would be lost: \
             mount the Secret as a volume of its own"
        )));
    }
    let mounts = mounts_of(volume);
    let mut aliases = BTreeMap::new();
    let subfolder = subfolder(volume, &mounts);
    let mut files = file_names(site, application, volume, &mounts);
    files.retain(|file, _| Some(*file) != subfolder);
    for (&file, origin) in files.iter().filter(|(file, _)| !FILES.contains(file)) {
        let is_paired = |stem: &str| {
            ["crt", "key"].iter().all(|end| files.contains_key(&*format!("{stem}.{end}")))
        };
        let stands_for = stands_for(origin, is_paired).filter(|_| is_file_name(file));
        let stands_for = stands_for.ok_or_else(|| {
            application.refuse(format!(
                "it may read {file:?} from the volume {name}, where the sidecar writes only a \
                 certificate, its key and its CA: call those tls.crt, tls.key and ca.crt, and \
                 move any other file to another volume"
            ))
        })?;
        aliases.insert(file.to_owned(), stands_for);
    }
    let secret = volume.secret_name().map(str::to_owned);
    Ok(Mount { volume: name.into(), secret, is_subfolder: subfolder.is_some(), aliases })
}

/// The `subPath` of a volume's only mount, if that is a folder. A Secret's keys are all files.
fn subfolder<'a>(volume: &Volume<'_>, mounts: &[&VolumeMount<'a>]) -> Option<&'a str> {
    let [mount] = mounts else { return None };
    let is_a_folder = |path: &&str| !path.contains('.') && stands_for(path, |_| false).is_none();
    mount.sub_path.filter(|_| volume.secret.is_none()).filter(is_a_folder)
}

/// Whether cert-manager or service-ca is asked to fill `secret` for one of the site's Services.
pub(crate) fn is_issued_for(site: &Site<'_>, secret: &str) -> bool {
    site.routes.iter().any(|route| {
        let host = Value::from(route.reference.host());
        let mut certificates =
            site.links.objects(site.namespace(), Link::Secret(secret)).into_iter();
        let mut asked = route.service.object.labels("/metadata/annotations").into_iter();
        asked.any(|(key, name)| {
            key.ends_with("openshift.io/serving-cert-secret-name") && name == secret
        }) || certificates.any(|certificate| certificate.items("/spec/dnsNames").contains(&host))
    })
}

/// Each name under which the application may look for a file, with the Secret's key for it.
fn file_names<'a>(
    site: &Site<'a>,
    application: &Application<'a>,
    volume: &Volume<'a>,
    mounts: &[&VolumeMount<'a>],
) -> BTreeMap<&'a str, &'a str> {
    let container = application.container();
    let words = Vec::from_iter(
        container.command_line().chain(container.env.iter().flat_map(|it| it.value)),
    );
    let mut names = Vec::new();
    for mount in mounts {
        names.extend(mount.sub_path.filter(|name| !name.is_empty()));
        let folder = format!("{}/", mount.mount_path.trim_end_matches('/'));
        let rests = words.iter().flat_map(|word| word.split(&folder).skip(1));
        let ends = |c: char| c.is_whitespace() || ",;:\"'".contains(c);
        names.extend(rests.filter_map(|rest| rest.split(ends).next()).filter(|n| !n.is_empty()));
    }
    if let Some(secret) = volume.secret_name().and_then(|name| site.find("Secret", name)) {
        let data = ["/data", "/stringData"].into_iter().filter_map(|at| secret.at(at).as_object());
        names.extend(data.flat_map(|data| data.keys().map(String::as_str)));
    }
    let renamed = volume.secret.iter().flat_map(|it| &it.items).map(|item| (item.path, item.key));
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
