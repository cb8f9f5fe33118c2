//! What a chart runs the program for.

use crate::error::Error;

/// The environment variable that says so. Only a chart sets it.
pub(crate) const VARIABLE: &str = "EVENKEEL_CHART_ROLE";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It serves, and lifts the barriers.
    Replica,
    /// It frees the CRDs of their conversion webhook, and ends. The cluster must confirm this role.
    Uninstall,
}

impl Role {
    /// It is no [`Options`](crate::Options) value, since a program may make those without the
    /// environment.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let Some(name) = std::env::var_os(VARIABLE) else { return Ok(None) };
        let role = [Self::Replica, Self::Uninstall].into_iter().find(|role| name == role.name());
        role.map(Some).ok_or_else(|| {
            Error::Setting(format!("{VARIABLE} is {name:?}: leave it to the chart to set"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Uninstall => "uninstall",
        }
    }
}
