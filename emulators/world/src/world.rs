//! The shared state, and the life of the tasks that run on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::balancer::PlacedBalancer;
use crate::factory::Factory;
use crate::faults::Faults;
use crate::machine::PlacedMachine;
use crate::operator::Caller;
use crate::visits::Visit;
use crate::{AccessList, AddressMover, BalancerId, CloudController, MachineId, NetworkId, Operator, Request};

/// Whoever listens on 127.N.0.1 at this port owns 127.N.0.0/16. The claim ends with the process.
const CLAIM_PORT: u16 = 7769;

/// One emulated world. Clones are cheap and share it.
///
/// No method calls back into an emulator, except [`World::describe_node`], so an emulator may hold
/// its own lock while it calls the others. Call them inside a Tokio runtime.
#[derive(Clone)]
pub struct World(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) state: Mutex<State>,
    pub(crate) changes: watch::Sender<()>,
    pub(crate) journal: Mutex<Vec<Request>>,
    pub(crate) faults: Faults,
    pub(crate) factory: Factory,
    pub(crate) controllers: Mutex<BTreeMap<String, Arc<dyn CloudController>>>,
    pub(crate) movers: Mutex<BTreeMap<String, Arc<dyn AddressMover>>>,
    pub(crate) operators: Mutex<BTreeMap<Caller, Operator>>,
    /// By service.
    pub(crate) round_trips: Mutex<BTreeMap<String, Duration>>,
    last_id: AtomicU64,
    shutdown: CancellationToken,
    _claim: TcpListener,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) machines: BTreeMap<MachineId, PlacedMachine>,
    pub(crate) balancers: BTreeMap<BalancerId, PlacedBalancer>,
    /// The loopback address of each shared one.
    pub(crate) shared: BTreeMap<IpAddr, Ipv4Addr>,
    pub(crate) names: BTreeMap<String, IpAddr>,
    pub(crate) records: BTreeMap<String, Vec<IpAddr>>,
    /// The public address from which a private network's default route leaves.
    pub(crate) nats: BTreeMap<NetworkId, IpAddr>,
    /// The latest comes first.
    pub(crate) visits: Vec<Visit>,
    pub(crate) access_lists: BTreeMap<MachineId, Vec<AccessList>>,
    /// The lower id comes first.
    pub(crate) peerings: BTreeSet<(NetworkId, NetworkId)>,
    block: u8,
    last_host: u16,
}

impl World {
    /// Claims a free 127.N.0.0/16 block and starts the Image Factory.
    pub async fn start() -> io::Result<Self> {
        let (block, claim) = claim_block()?;
        let factory_listener = crate::http::bind()?;
        let world = Self(Arc::new(Shared {
            state: Mutex::new(State { block, last_host: 1, ..State::default() }),
            changes: watch::Sender::new(()),
            journal: Mutex::default(),
            faults: Faults::default(),
            factory: Factory::new(factory_listener.local_addr()?),
            controllers: Mutex::default(),
            movers: Mutex::default(),
            operators: Mutex::default(),
            round_trips: Mutex::default(),
            last_id: AtomicU64::new(1000),
            shutdown: CancellationToken::new(),
            _claim: claim,
        }));
        world.serve_on(factory_listener, crate::factory::router(&world));
        Ok(world)
    }

    /// Ends every listener and task of this world. Tasks hold clones, so dropping is not enough.
    pub fn shut_down(&self) {
        self.0.shutdown.cancel();
        self.clear_faults();
        lock(&self.0.controllers).clear();
        lock(&self.0.movers).clear();
    }

    /// A token that is cancelled by [`World::shut_down`]. Cancelling it affects only its own holders.
    pub fn shutdown_token(&self) -> CancellationToken {
        self.0.shutdown.child_token()
    }

    /// Runs `task` in the background, until it ends or the world shuts down.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.shutdown_token().run_until_cancelled_owned(task));
    }

    /// A number that no other call returns, for ids that must not clash between clouds.
    pub fn next_id(&self) -> u64 {
        self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Wakes after any change to a machine or balancer. Changes may be merged, so compare
    /// [`World::machines`] with what you last saw.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    /// Edits the state, and wakes subscribers if `edit` says that it changed anything.
    pub(crate) fn change(&self, edit: impl FnOnce(&mut State) -> bool) {
        let changed = edit(&mut self.state());
        if changed {
            self.0.changes.send_replace(());
        }
    }
}

impl State {
    /// Addresses are not reused before all 65,534 are spent, so a new machine meets no old listener.
    pub(crate) fn allocate_loopback(&mut self) -> Ipv4Addr {
        self.last_host = self.last_host.checked_add(1).unwrap_or(2);
        let [high, low] = self.last_host.to_be_bytes();
        Ipv4Addr::new(127, self.block, high, low)
    }
}

/// Successive worlds start their search at different blocks, clear of a predecessor's last processes.
fn claim_block() -> io::Result<(u8, TcpListener)> {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    let blocks = 16..=250;
    let offset = (u64::from(std::process::id()) + STARTED.fetch_add(1, Ordering::Relaxed)) as usize % blocks.len();
    for block in blocks.clone().cycle().skip(offset).take(blocks.len()) {
        match TcpListener::bind((Ipv4Addr::new(127, block, 0, 1), CLAIM_PORT)) {
            Ok(claim) => return Ok((block, claim)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => {
                let reason = format!("the sandbox needs all of 127.0.0.0/8 on loopback, as Linux has: {error}");
                return Err(io::Error::new(error.kind(), reason));
            }
        }
    }
    Err(io::Error::new(io::ErrorKind::AddrInUse, "other sandboxes hold every block of loopback addresses"))
}

/// A panic in one request must not take the rest of the sandbox with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
