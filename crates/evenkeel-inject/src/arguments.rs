//! Reads a container's flags and variables for what they give away.

use evenkeel_core::ciphers;
use evenkeel_core::text::comma_separated;
use evenkeel_objects::Container;
use heck::ToSnakeCase;

/// A flag or a variable.
pub(crate) struct Setting<'a> {
    pub name: &'a str,
    /// It is empty for a flag that has none.
    pub value: &'a str,
}

/// A name or path as lower-case words, however it was spelt: `tlsSecretName`, `TLS_SECRET_NAME`.
pub(crate) struct Words(Vec<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        Self(text.to_snake_case().split('_').map(str::to_owned).collect())
    }

    pub fn has_any(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    /// Whether `first` is directly followed by one of `second`.
    pub fn has_pair(&self, first: &str, second: &[&str]) -> bool {
        self.0.windows(2).any(|pair| pair[0] == first && second.contains(&pair[1].as_str()))
    }
}

/// The flags of `container`, also those inside a shell's command, and its variables.
pub(crate) fn settings<'a>(container: &Container<'a>) -> Vec<Setting<'a>> {
    let mut words = container.command_line().flat_map(str::split_whitespace).peekable();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            continue;
        }
        let (name, value) = match word.split_once('=') {
            Some(joined) => joined,
            None => (word, words.next_if(|next| !next.starts_with('-')).unwrap_or_default()),
        };
        let value = value.trim_matches(['"', '\'']);
        settings.push(Setting { name, value: expanded(value, container) });
    }
    settings.extend(variables(container));
    settings
}

/// Whether `container` is told to refuse TLS 1.2.
pub(crate) fn insists_on_tls13(container: &Container<'_>) -> bool {
    settings(container).iter().any(|Setting { name, value }| {
        let words = Words::of(name);
        words.has_any(&["tls", "ssl"])
            && words.has_any(&["min", "minimum"])
            && !words.has_any(&["metrics"])
            && value.replace(['.', '_'], "").ends_with("13")
    })
}

/// The cipher suites that `container` is limited to, if it names them as the sidecar does.
pub(crate) fn cipher_suites(container: &Container<'_>) -> Option<String> {
    let mut names = Vec::new();
    for Setting { name, value } in settings(container) {
        let words = Words::of(name);
        if words.has_any(&["cipher", "ciphers"]) && !words.has_any(&["metrics"]) {
            names.extend(comma_separated(value));
        }
    }
    (!names.is_empty() && ciphers::allowed(&names).is_ok()).then(|| names.join(","))
}

fn variables<'a>(container: &Container<'a>) -> impl Iterator<Item = Setting<'a>> {
    container.env.iter().filter_map(|it| Some(Setting { name: it.name, value: it.value? }))
}

/// What `$(NAME)` stands for, if `value` is just that.
fn expanded<'a>(value: &'a str, container: &Container<'a>) -> &'a str {
    let name = value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
    variables(container).find(|it| Some(it.name) == name).map_or(value, |it| it.value)
}
