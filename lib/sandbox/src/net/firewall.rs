//! The hub's nftables rules that refuse connections. In the words of `nft`, each list of [`Rule`]s becomes:
//!
//! ```text
//! ct state established,related accept          replies, and the rest of a connection that was let through
//! tcp flags & (syn | ack) != syn accept        a connection that is older than the first rules
//! ip saddr @0 ip daddr @1 tcp dport 80 accept
//! ip daddr @2 goto refuse
//! ```
//!
//! Without a rule there is no table, and so the kernel tracks no connections.
//!
//! One message to the kernel holds too little for a large cluster. So new rules are built up in a table of their own,
//! where no packet meets them. A last message hooks that table in and deletes the old one, both at once.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use netlink_bindings::nftables::{CmpOps, CtKeys, MetaKeys, PayloadBase, RejectTypes, SetFlags, VerdictCode};

use super::Rule;
use super::nftables::{Batches, DESTINATION_OFFSET, Expressions, IPV4, SOURCE_OFFSET};

/// They are used in turn.
const TABLES: [&CStr; 2] = [c"firewall-a", c"firewall-b"];
const REFUSE: &CStr = c"refuse";
/// After connection tracking, and before interception.
const PRIORITY: i32 = libc::NF_IP_PRI_MANGLE - 1;
const MAX_RANGES_IN_REQUEST: usize = 16;

/// The kernel's constants that `libc` lacks.
const ESTABLISHED_OR_RELATED: u32 = 0b110;
const ICMP_PORT_UNREACHABLE: u8 = 3;
const TCP: u8 = libc::IPPROTO_TCP as u8;
const PORT_OFFSET: u32 = 2;
const TCP_FLAGS_OFFSET: u32 = 13;
const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

type Ranges = [RangeInclusive<Ipv4Addr>];

#[derive(Default)]
pub(super) struct Firewall {
    /// Kept open, since closing it would wait until the kernel has freed the old table.
    batches: Option<Batches>,
    in_use: Option<&'static CStr>,
    /// The table that a failure may have left behind.
    unfinished: Option<&'static CStr>,
}

impl Firewall {
    /// If it fails, the old rules stay.
    pub(super) fn replace(&mut self, lists: &[Vec<Rule>]) -> io::Result<()> {
        let mut batches = self.batches.take().unwrap_or_else(|| Batches::new("nf_tables, nft_ct and nft_reject_ipv4"));
        if let Some(table) = self.unfinished {
            // Making a table that exists is no error, whereas deleting one that does not is.
            batches.add_table(table)?;
            batches.delete_table(table)?;
            batches.commit()?;
        }
        let table = TABLES[usize::from(self.in_use == Some(TABLES[0]))];
        let new = lists.iter().any(|rules| !rules.is_empty()).then_some(table);
        self.unfinished = new;
        if new.is_some() {
            Table { batches: &mut batches, name: table, sets: HashMap::new() }.fill(lists)?;
        }
        self.in_use.map(|old| batches.delete_table(old)).transpose()?;
        batches.commit()?;
        *self = Self { batches: Some(batches), in_use: new, unfinished: None };
        Ok(())
    }
}

struct Table<'a> {
    batches: &'a mut Batches,
    name: &'static CStr,
    /// The name of each set, by its contents.
    sets: HashMap<&'a Ranges, CString>,
}

impl<'a> Table<'a> {
    /// The requests that hook it in are left for the caller to commit.
    fn fill(&mut self, lists: &'a [Vec<Rule>]) -> io::Result<()> {
        let table = self.name;
        self.batches.add_table(table)?;
        self.batches.add_chain(table, REFUSE, None)?;
        // A socket that is still inside `connect` would ignore an ICMP error, and wait for a second.
        self.batches.add_rule(table, REFUSE, |rule| if_protocol(rule, TCP).reject(RejectTypes::TcpRst, 0))?;
        self.batches.add_rule(table, REFUSE, |rule| rule.reject(RejectTypes::IcmpUnreach, ICMP_PORT_UNREACHABLE))?;
        for (index, rules) in lists.iter().enumerate() {
            let chain = CString::new(format!("list-{index}"))?;
            self.batches.add_chain(table, &chain, None)?;
            self.accept_known_connections(&chain)?;
            rules.iter().try_for_each(|rule| self.add_rule(&chain, rule))?;
        }
        self.batches.commit()?;
        for index in 0..lists.len() {
            let (hook, chain) = (CString::new(format!("hook-{index}"))?, CString::new(format!("list-{index}"))?);
            self.batches.add_chain(table, &hook, Some(PRIORITY))?;
            self.batches.add_rule(table, &hook, |rule| rule.verdict(VerdictCode::Goto, Some(&chain)))?;
        }
        Ok(())
    }

    fn accept_known_connections(&mut self, chain: &CStr) -> io::Result<()> {
        self.batches.add_rule(self.name, chain, |rule| {
            let state = rule.load_conntrack(CtKeys::State).mask(&ESTABLISHED_OR_RELATED.to_ne_bytes());
            state.compare(CmpOps::Neq, &[0; 4]).accept()
        })?;
        self.batches.add_rule(self.name, chain, |rule| {
            let flags = if_protocol(rule, TCP).load_header(PayloadBase::TransportHeader, TCP_FLAGS_OFFSET, 1);
            flags.mask(&[SYN | ACK]).compare(CmpOps::Neq, &[SYN]).accept()
        })
    }

    fn add_rule(&mut self, chain: &CStr, wanted: &'a Rule) -> io::Result<()> {
        let (sources, destinations) = (self.set_of(&wanted.sources)?, self.set_of(&wanted.destinations)?);
        self.batches.add_rule(self.name, chain, |mut rule| {
            if let Some((protocol, ports)) = &wanted.ports {
                let port = if_protocol(rule, *protocol).load_header(PayloadBase::TransportHeader, PORT_OFFSET, 2);
                rule = port.between(&ports.start().to_be_bytes(), &ports.end().to_be_bytes());
            }
            for (offset, set) in [(SOURCE_OFFSET, sources), (DESTINATION_OFFSET, destinations)] {
                rule = rule.load_header(PayloadBase::NetworkHeader, offset, 4).look_up(&set);
            }
            if wanted.is_allowed { rule.accept() } else { rule.verdict(VerdictCode::Goto, Some(REFUSE)) }
        })
    }

    /// The kernel keeps a range as two elements: its first address, and the one after its last.
    fn set_of(&mut self, ranges: &'a Ranges) -> io::Result<CString> {
        if let Some(name) = self.sets.get(ranges) {
            return Ok(name.clone());
        }
        let (id, name) = (self.sets.len() as u32, CString::new(format!("set-{}", self.sets.len()))?);
        let mut request = self.batches.request()?.set_create().op_newset_do(&IPV4);
        let set = request.encode().push_table(self.name).push_name(&name).push_id(id);
        set.push_flags(SetFlags::Interval as u32).push_key_len(4);
        drop(request);
        for ranges in ranges.chunks(MAX_RANGES_IN_REQUEST) {
            let mut request = self.batches.request()?.set_create().op_newsetelem_do(&IPV4);
            let mut elements = request.encode().push_table(self.name).push_set(&name).nested_elements();
            for range in ranges {
                let end = range.end().to_bits().checked_add(1).map(|after| (after, libc::NFT_SET_ELEM_INTERVAL_END));
                for (key, flags) in [(range.start().to_bits(), 0)].into_iter().chain(end) {
                    let element = elements.nested_elem().push_flags(&flags.to_be_bytes());
                    elements = element.nested_key().push_value(&key.to_be_bytes()).end_nested().end_nested();
                }
            }
        }
        self.sets.insert(ranges, name.clone());
        Ok(name)
    }
}

fn if_protocol(rule: Expressions, protocol: u8) -> Expressions {
    rule.load_meta(MetaKeys::L4Proto).compare(CmpOps::Eq, &[protocol])
}
