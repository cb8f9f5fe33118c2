//! The loopback addresses of one cluster. With an address for each program, fixed ports never clash.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};

/// Binding this port on one address of a block claims the block, also against other processes.
const CLAIM_PORT: u16 = 19_999;

/// macOS answers only on the addresses that it is given.
const ADD_ADDRESSES: &str =
    "for i in $(seq 64 254); do sudo ifconfig lo0 alias 127.0.0.$i up; done";

/// How long to wait for other tests to end, where there are few blocks.
const LONGEST_WAIT: Duration = Duration::from_secs(1800);

pub(crate) struct Block {
    shape: Shape,
    given: AtomicU32,
    _claim: TcpListener,
}

#[derive(Clone, Copy)]
enum Shape {
    /// `127.N.0.0/16`, where all of `127.0.0.0/8` is loopback.
    Wide(u8),
    /// `127.0.0.N/26`.
    Narrow(u8),
}

impl Block {
    /// Takes one that no other cluster has, and waits for one if need be.
    pub async fn claim() -> Result<Self> {
        let mut shapes = Vec::from_iter((64..=250).map(Shape::Wide));
        fastrand::shuffle(&mut shapes);
        shapes.extend([64, 128, 192].map(Shape::Narrow));
        let deadline = tokio::time::Instant::now() + LONGEST_WAIT;
        while tokio::time::Instant::now() < deadline {
            let mut is_any_taken = false;
            for &shape in &shapes {
                match TcpListener::bind((shape.claimed_at(), CLAIM_PORT)) {
                    Ok(_claim) => return Ok(Self { shape, given: AtomicU32::new(0), _claim }),
                    Err(error) => is_any_taken |= error.kind() == ErrorKind::AddrInUse,
                }
            }
            if !is_any_taken {
                bail!(
                    "a test cluster needs more loopback addresses: on macOS, run {ADD_ADDRESSES}"
                );
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        bail!("other test clusters hold every block of loopback addresses: run fewer at once")
    }

    /// On loopback, so that the API server's calls to a Service stay on this machine.
    pub fn service_range(&self) -> String {
        match self.shape {
            Shape::Wide(second) => format!("127.{second}.0.0/24"),
            Shape::Narrow(first) => format!("127.0.0.{first}/28"),
        }
    }

    /// The next address. A narrow block comes round after 46, when the first pods are long gone.
    pub fn address(&self) -> Ipv4Addr {
        let given = self.given.fetch_add(1, Ordering::Relaxed);
        match self.shape {
            Shape::Wide(second) => {
                Ipv4Addr::new(127, second, (given / 250 % 250 + 1) as u8, (given % 250 + 1) as u8)
            }
            Shape::Narrow(first) => Ipv4Addr::new(127, 0, 0, first + 17 + (given % 46) as u8),
        }
    }
}

impl Shape {
    fn claimed_at(self) -> Ipv4Addr {
        match self {
            Self::Wide(second) => Ipv4Addr::new(127, second, 255, 1),
            Self::Narrow(first) => Ipv4Addr::new(127, 0, 0, first + 16),
        }
    }
}
