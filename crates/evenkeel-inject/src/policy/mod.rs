//! One file with the choices for a whole fleet: the image, defaults, and overrides for some workloads.

mod file;

use std::collections::BTreeMap;

use evenkeel_core::text::is_label_value;
use evenkeel_objects::{BadInput, Kind, Object, dotted, items, manifest};
use serde_json::Value;

use self::file::{File, Match, Settings};
use crate::mode::Mode;
use crate::tuning::{Amount, Tuning, image_reference, secret_name};

/// A policy whose values have been checked. The default one chooses nothing.
#[derive(Debug, Default)]
pub struct Policy {
    /// The sidecar's image.
    pub image: Option<String>,
    defaults: Choices,
    workloads: Vec<(Match, Choices)>,
}

/// What one set of settings says. A flag cannot turn steering off, and so `Tuning` has no word for that.
#[derive(Debug, Default)]
struct Choices {
    tuning: Tuning,
    steer: Option<bool>,
}

impl Policy {
    /// Reads the file called `name`, or says on which line it is wrong.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, BadInput> {
        let mut document = manifest::read_settings(name, bytes)?;
        // A section may have all its lines commented out.
        if let Some(sections) = document.value.as_object_mut() {
            sections.retain(|key, it| {
                !(it.is_null() && ["defaults", "workloads"].contains(&key.as_str()))
            });
        }
        // In `{mode:none}` that is all one key. Without it, a match would be wider, or an opt-out lost.
        if let Some(pointer) = first_null(&document.value) {
            return Err(refuse(
                &document,
                &pointer,
                "it has no value. A colon needs a space after it",
            ));
        }
        let File { image, defaults, workloads, .. } =
            serde_path_to_error::deserialize(&document.value).map_err(|error| {
                let steps =
                    error.path().iter().map(|step| format!("/{step}").replace(['[', ']'], ""));
                refuse(&document, &String::from_iter(steps), error.inner())
            })?;
        if defaults.image.is_some() || !defaults.secrets.is_empty() {
            let cause =
                "image goes at the top or in an entry of workloads, and secrets only in an entry";
            return Err(refuse(&document, "/defaults", cause));
        }
        let image = image.map(|it| image_reference(&it)).transpose();
        let mut this = Self {
            image: image.map_err(|cause| refuse(&document, "/image", cause))?,
            defaults: Choices::read(defaults, &document, "/defaults")?,
            workloads: Vec::new(),
        };
        for (index, entry) in workloads.into_iter().enumerate() {
            let place = format!("/workloads/{index}");
            entry
                .r#match
                .check()
                .map_err(|cause| refuse(&document, &format!("{place}/match"), cause))?;
            this.workloads.push((
                entry.r#match,
                Choices::read(entry.set, &document, &format!("{place}/set"))?,
            ));
        }
        Ok(this)
    }

    /// The mode of a workload for which nothing else chooses one.
    pub fn default_mode(&self) -> Option<Mode> {
        self.defaults.tuning.mode
    }

    /// The `flags`, with the defaults for what they leave open.
    pub fn with_defaults(&self, flags: Tuning) -> Tuning {
        let mut tuning = Tuning::default();
        self.defaults.apply_to(&mut tuning);
        Choices { steer: flags.steer.then_some(true), tuning: flags }.apply_to(&mut tuning);
        Tuning { mode: None, ..tuning }
    }

    /// Applies the entries that match `workload`, which is in `namespace`.
    pub(crate) fn apply(&self, tuning: &mut Tuning, workload: &Object, namespace: &str) {
        let matching = self.workloads.iter().filter(|(wanted, _)| wanted.fits(workload, namespace));
        matching.for_each(|(_, choices)| choices.apply_to(tuning));
    }
}

impl Choices {
    /// Checks the `settings` at `place` in `document`, as their flags are checked.
    fn read(settings: Settings, document: &Object, place: &str) -> Result<Self, BadInput> {
        let at = |field: &str, cause: String| refuse(document, &format!("{place}/{field}"), cause);
        let amounts = |field: &str, amounts: BTreeMap<String, file::Amount>| {
            let each = amounts.into_iter().map(|(resource, amount)| {
                let amount = match amount {
                    file::Amount::Text(text) => text,
                    file::Amount::Number(number) => number.to_string(),
                };
                format!("{resource}={amount}")
                    .parse()
                    .map_err(|cause| at(&format!("{field}/{resource}"), cause))
            });
            each.collect::<Result<Vec<Amount>, _>>()
        };
        let secrets = |field: &str, names: Vec<String>| {
            names
                .iter()
                .map(|name| secret_name(name).map_err(|cause| at(field, cause)))
                .collect::<Result<_, _>>()
        };
        let variables = settings.env.into_iter().map(|(name, value)| {
            format!("{name}={value}").parse().map_err(|cause| at(&format!("env/{name}"), cause))
        });
        if settings.mode == Some(Mode::Own) && !settings.secrets.is_empty() {
            return Err(at("secrets", "these are for mode follow: leave out one of them".into()));
        }
        let tuning = Tuning {
            requests: amounts("requests", settings.requests)?,
            limits: amounts("limits", settings.limits)?,
            env: variables.collect::<Result<_, _>>()?,
            pull_secrets: secrets("pullSecrets", settings.pull_secrets)?,
            steer: false,
            check_route: settings.check_route,
            budget: settings.budget,
            mode: settings.mode,
            image: settings
                .image
                .map(|it| image_reference(&it))
                .transpose()
                .map_err(|cause| at("image", cause))?,
            secrets: secrets("secrets", settings.secrets)?,
        };
        Ok(Self { tuning, steer: settings.steer })
    }

    fn apply_to(&self, tuning: &mut Tuning) {
        let own = self.tuning.clone();
        // Of two amounts or variables with one name, the later counts.
        tuning.requests.extend(own.requests);
        tuning.limits.extend(own.limits);
        tuning.env.extend(own.env);
        tuning.pull_secrets.extend(own.pull_secrets);
        tuning.steer = self.steer.unwrap_or(tuning.steer);
        tuning.check_route = own.check_route.or(tuning.check_route);
        tuning.budget = own.budget.or(tuning.budget);
        tuning.mode = own.mode.or(tuning.mode);
        tuning.image = own.image.or(tuning.image.take());
        if !own.secrets.is_empty() {
            tuning.secrets = own.secrets;
        }
    }
}

impl Match {
    /// Refuses what would match every workload, or none ever.
    fn check(&self) -> Result<(), String> {
        if *self == Self::default() {
            return Err("give a name, a namespace, a kind or labels, or else use defaults".into());
        }
        let is_in_a_name =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.*".contains(c);
        if let Some(odd) = [&self.name, &self.namespace]
            .into_iter()
            .flatten()
            .find(|it| it.is_empty() || !it.chars().all(is_in_a_name))
        {
            return Err(format!("nothing can be called {odd:?}: give a name, with * for any text"));
        }
        if let Some(odd) = self.labels.values().find(|value| !is_label_value(value)) {
            return Err(format!("no label can be {odd:?}: give the whole value"));
        }
        let kinds = Vec::from_iter(Kind::workloads().map(|kind| kind.name));
        match self.kind.as_deref().filter(|kind| !kinds.contains(kind)) {
            Some(kind) => Err(format!("{kind:?} is none of {}", kinds.join(", "))),
            None => Ok(()),
        }
    }

    fn fits(&self, workload: &Object, namespace: &str) -> bool {
        let labels = workload.labels("/metadata/labels");
        self.kind.as_ref().is_none_or(|kind| kind == workload.kind())
            && self.name.as_ref().is_none_or(|pattern| is_like(workload.name(), pattern))
            && self.namespace.as_ref().is_none_or(|pattern| is_like(namespace, pattern))
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

/// In `pattern`, `*` stands for any text.
fn is_like(name: &str, pattern: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// As a JSON pointer.
fn first_null(value: &Value) -> Option<String> {
    let members = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
    let items = items(value).iter().enumerate().map(|(at, it)| (at.to_string(), it));
    let within =
        members.chain(items).find_map(|(step, it)| Some(format!("/{step}{}", first_null(it)?)));
    value.is_null().then(String::new).or(within)
}

fn refuse(document: &Object, pointer: &str, cause: impl std::fmt::Display) -> BadInput {
    let field = dotted(pointer);
    document.refuse(pointer, format!("{field}: {cause}"))
}

#[test]
fn a_star_stands_for_any_text_and_nothing_else_does() {
    for (pattern, expected) in [
        ("hook-a", true),
        ("hook", false),
        ("*", true),
        ("h*k*a", true),
        ("hook-a*a", false),
        ("*-b", false),
    ] {
        assert_eq!(is_like("hook-a", pattern), expected, "{pattern}");
    }
}
