//! Lets a chart's arguments for kube-webhook-certgen reach `evenkeel certgen` as they are.

use std::ffi::OsString;

/// Those of both programs that can come before the command, with the next argument for a value.
const FLAGS: [&str; 6] =
    ["--kubeconfig", "--context", "--namespace", "-n", "--log-level", "--log-format"];

/// Makes a command line for either program into one for `evenkeel certgen`. Says whether it was one.
pub(crate) fn route(arguments: &mut Vec<OsString>) -> bool {
    let (at, command) = command_in(arguments).unwrap_or_default();
    match command.as_str() {
        "certgen" => _ = arguments.remove(at),
        "create" | "patch" | "version" => {}
        _ => return false,
    }
    arguments.insert(1, "certgen".into());
    true
}

fn command_in(arguments: &[OsString]) -> Option<(usize, String)> {
    let mut words = arguments.iter().map(|word| word.to_string_lossy()).enumerate().skip(1);
    loop {
        let (at, word) = words.next()?;
        if FLAGS.contains(&&*word) {
            words.next();
        } else if !word.starts_with('-') {
            return Some((at, word.into()));
        }
    }
}

#[test]
fn only_its_own_commands_are_routed() {
    for (line, routed) in [
        ("x create --host=a", Some("x certgen create --host=a")),
        ("x --log-level debug patch", Some("x certgen --log-level debug patch")),
        ("x -n certgen certgen patch", Some("x certgen -n certgen patch")),
        ("x -n create doctor", None),
        ("x lint create", None),
        ("x --help", None),
        ("x", None),
    ] {
        let mut arguments = line.split(' ').map(OsString::from).collect();
        assert_eq!(route(&mut arguments), routed.is_some(), "{line}");
        assert_eq!(arguments.join(" ".as_ref()), routed.unwrap_or(line));
    }
}
