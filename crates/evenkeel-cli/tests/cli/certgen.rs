//! What `certgen` refuses before it needs a cluster.

use crate::evenkeel;

#[test]
fn a_mistake_is_named_and_exits_with_1_as_in_kube_webhook_certgen() {
    for (line, cause) in [
        ("certgen", "Usage"),
        ("create --secret-name=a -n b", "--host"),
        ("create --secret-name=a --host=a", "--namespace"),
        ("create --secret-name=a -n b --host=a.$(POD_NAMESPACE).svc", "define any variable"),
        ("create --secret-name=a -n b --host=a --key-name=cert", "must all differ"),
        ("create --secret-name=a -n b --host=a --log-level=loud", "possible values"),
        ("patch --secret-name=a -n b --patch-failure-policy=Open", "Open"),
        ("patch --secret-name=a -n b --patch-failure-policy=Fail", "say --webhook-name"),
        (
            "patch --secret-name=a -n b --patch-mutating=0 --patch-validating=False",
            "nothing to patch",
        ),
        // The last of a flag counts, as in Go.
        (
            "patch --secret-name=a -n b --patch-mutating=f --patch-validating=f --patch-mutating",
            "cannot find a cluster",
        ),
    ] {
        let ran = evenkeel(&Vec::from_iter(line.split(' ')), "");
        let printed = ran.stdout + &ran.stderr;
        assert!(ran.code == 1 && printed.contains(cause), "{line}: {} {printed}", ran.code);
    }
}

#[test]
fn help_and_the_version_are_no_failure_and_other_commands_keep_their_code() {
    for (args, code) in [(&["create", "--help"][..], 0), (&["version"], 0), (&["lint", "--no"], 2)]
    {
        assert_eq!(evenkeel(args, "").code, code, "{args:?}");
    }
}
