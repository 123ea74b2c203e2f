//! A proxy that only ever adds. A Service's old port keeps answering after an edit, and all its ports after a delete.

use kicksled_model::Object;
use kicksled_store::Snapshot;

use super::Components;
use super::proxy::{Proxy, RealProxy, Sockets};

pub const PORT_CHANGE: Components = Components {
    proxy: |nodes| Box::new(OnlyAdds { real: RealProxy::new(nodes), open: Sockets::new() }),
    ..Components::REAL
};

struct OnlyAdds {
    real: RealProxy,
    open: Sockets,
}

impl Proxy for OnlyAdds {
    fn follow(&mut self, cluster: &Snapshot<Object>) {
        self.real.follow(cluster);
        // The bug: whatever is wanted is opened, and nobody asks what no longer is.
        self.open.extend(self.real.sockets());
    }

    fn sockets(&self) -> Sockets {
        self.open.clone()
    }
}
