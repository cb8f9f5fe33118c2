//! One control plane for the tests that cannot disturb each other.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use evenkeel_testkit::lab::{Cluster, ControlPlane};
use tokio::sync::Mutex;

/// It ends with its last user. An idle one would cost more CPU over a whole run than a new start does.
static RUNNING: Mutex<Weak<ControlPlane>> = Mutex::const_new(Weak::new());

/// A control plane that other tests may be using. A test on it must register no webhook, and must give
/// its objects and files names of their own.
pub struct SharedPlane {
    cluster: Cluster,
    _plane: Arc<ControlPlane>,
}

impl SharedPlane {
    pub async fn join() -> Self {
        let mut running = RUNNING.lock().await;
        let plane = match running.upgrade() {
            Some(plane) => plane,
            None => Arc::new(ControlPlane::start().await.unwrap()),
        };
        *running = Arc::downgrade(&plane);
        Self { cluster: plane.with_new_client().unwrap(), _plane: plane }
    }
}

impl Deref for SharedPlane {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
