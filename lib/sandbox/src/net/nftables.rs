//! What the `nft` program does, as requests to the kernel.
//!
//! A rule is a list of expressions. Some load a value into a register, some test it and skip the rest of the rule if the
//! test fails, and the last says what becomes of the packet.

use std::ffi::CStr;
use std::io;
use std::net::SocketAddrV4;

use netlink_bindings::nftables::{
    Chained, CmpOps, CtKeys, MetaKeys, Nfgenmsg, PayloadBase, PushExprAttrs, PushExprListAttrs, Registers, RejectTypes,
    Request, VerdictCode,
};
use netlink_bindings::traits::Pusher;
use netlink_bindings::utils::push_header;
use netlink_socket2::NetlinkSocket;

use super::links::failed;

pub(super) const IPV4: Nfgenmsg = Nfgenmsg { nfgen_family: libc::AF_INET as u8, version: 0, _res_id_be: 0 };
/// Where the addresses are in an IPv4 header.
pub(super) const SOURCE_OFFSET: u32 = 12;
pub(super) const DESTINATION_OFFSET: u32 = 16;

/// The kernel answers each request, and all the answers to a batch must fit in the socket's buffer.
const MAX_REQUESTS: u32 = 128;
const NFTA_LOOKUP_SREG: u16 = 2;
const VALUE: u32 = Registers::Reg1 as u32;
const PORT: u32 = Registers::Reg2 as u32;

/// Sends requests in batches, each of which the kernel applies whole or not at all. They go to the namespace in which the
/// first is sent.
pub(super) struct Batches {
    socket: NetlinkSocket,
    batch: Option<Chained<'static>>,
    length: u32,
    /// The kernel modules that an error names.
    modules: &'static str,
}

impl Batches {
    pub(super) fn new(modules: &'static str) -> Self {
        Self { socket: NetlinkSocket::new(), batch: None, length: 0, modules }
    }

    /// Adds a request to the batch. A full batch is committed first.
    pub(super) fn request(&mut self) -> io::Result<Request<'_>> {
        if self.length == MAX_REQUESTS {
            self.commit()?;
        }
        self.length += 1;
        let begin = || {
            let mut batch = Chained::new(self.socket.reserve_seq(MAX_REQUESTS + 2));
            batch.request().op_batch_begin_do(&subsystem());
            batch
        };
        Ok(self.batch.get_or_insert_with(begin).request())
    }

    pub(super) fn commit(&mut self) -> io::Result<()> {
        let Some(mut batch) = self.batch.take() else { return Ok(()) };
        self.length = 0;
        batch.request().op_batch_end_do(&subsystem());
        let answers = self.socket.request_chained(&batch.finalize())?.recv_all();
        answers.map_err(|it| failed(&format!("add nftables rules, which need the kernel modules {}", self.modules), it))
    }

    pub(super) fn add_table(&mut self, table: &CStr) -> io::Result<()> {
        self.request()?.set_create().op_newtable_do(&IPV4).encode().push_name(table);
        Ok(())
    }

    pub(super) fn delete_table(&mut self, table: &CStr) -> io::Result<()> {
        self.request()?.op_deltable_do(&IPV4).encode().push_name(table);
        Ok(())
    }

    /// With a priority, it sees each packet that arrives, before that is routed.
    pub(super) fn add_chain(&mut self, table: &CStr, name: &CStr, priority: Option<i32>) -> io::Result<()> {
        let mut request = self.request()?.set_create().op_newchain_do(&IPV4);
        let chain = request.encode().push_table(table).push_name(name);
        if let Some(priority) = priority {
            chain.push_type(c"filter").nested_hook().push_num(libc::NF_INET_PRE_ROUTING as u32).push_priority(priority);
        }
        Ok(())
    }

    pub(super) fn add_rule(
        &mut self,
        table: &CStr,
        chain: &CStr,
        write: impl FnOnce(Expressions) -> Expressions,
    ) -> io::Result<()> {
        let mut request = self.request()?.set_create().set_append().op_newrule_do(&IPV4);
        let mut list = request.encode().push_table(table).push_chain(chain).nested_expressions();
        list.as_vec_mut().extend(write(Expressions(Vec::new())).0);
        Ok(())
    }
}

fn subsystem() -> Nfgenmsg {
    let mut header = Nfgenmsg::new();
    header.set_res_id(libc::NFNL_SUBSYS_NFTABLES as u16);
    header
}

/// One rule's, encoded.
pub(super) struct Expressions(Vec<u8>);

type Expression<'a> = PushExprAttrs<PushExprListAttrs<&'a mut Vec<u8>>>;

impl Expressions {
    fn with(mut self, write: impl FnOnce(Expression<'_>)) -> Self {
        write(PushExprListAttrs::new(&mut self.0).nested_elem());
        self
    }

    pub(super) fn load_header(self, header: PayloadBase, offset: u32, length: u32) -> Self {
        self.with(|it| {
            it.nested_data_payload().push_dreg(VALUE).push_base(header as u32).push_offset(offset).push_len(length);
        })
    }

    pub(super) fn load_meta(self, key: MetaKeys) -> Self {
        self.with(|it| _ = it.nested_data_meta().push_dreg(VALUE).push_key(key as u32))
    }

    pub(super) fn load_conntrack(self, key: CtKeys) -> Self {
        self.with(|it| _ = it.nested_data_ct().push_dreg(VALUE).push_key(key as u32))
    }

    fn load(self, register: u32, value: &[u8]) -> Self {
        self.with(|it| _ = it.nested_data_immediate().push_dreg(register).nested_data().push_value(value))
    }

    pub(super) fn mask(self, bits: &[u8]) -> Self {
        self.with(|it| {
            let operation = it.nested_data_bitwise().push_sreg(VALUE).push_dreg(VALUE).push_len(bits.len() as u32);
            operation.nested_mask().push_value(bits).end_nested().nested_xor().push_value(&vec![0; bits.len()]);
        })
    }

    pub(super) fn compare(self, operator: CmpOps, value: &[u8]) -> Self {
        self.with(|it| {
            _ = it.nested_data_cmp().push_sreg(VALUE).push_op(operator as u32).nested_data().push_value(value)
        })
    }

    pub(super) fn between(self, first: &[u8], last: &[u8]) -> Self {
        self.compare(CmpOps::Gte, first).compare(CmpOps::Lte, last)
    }

    pub(super) fn look_up(self, set: &CStr) -> Self {
        self.with(|it| {
            let mut lookup = it.nested_data_lookup().push_set(set);
            // The bindings' `push_sreg` has the number of another attribute.
            push_header(lookup.as_vec_mut(), NFTA_LOOKUP_SREG, 4);
            lookup.as_vec_mut().extend(VALUE.to_be_bytes());
        })
    }

    /// Gives the packet to the listener at the address that was last loaded, and at the packet's own port.
    pub(super) fn tproxy(self) -> Self {
        self.with(|it| _ = it.nested_data_tproxy().push_family(libc::AF_INET as u32).push_reg_addr(VALUE))
    }

    pub(super) fn tproxy_to(self, listener: SocketAddrV4) -> Self {
        self.load(VALUE, &listener.ip().octets()).load(PORT, &listener.port().to_be_bytes()).with(|it| {
            it.nested_data_tproxy().push_family(libc::AF_INET as u32).push_reg_addr(VALUE).push_reg_port(PORT);
        })
    }

    pub(super) fn reject(self, with: RejectTypes, icmp_code: u8) -> Self {
        self.with(|it| _ = it.nested_data_reject().push_type(with as u32).push_icmp_code(icmp_code))
    }

    pub(super) fn accept(self) -> Self {
        self.verdict(VerdictCode::Accept, None)
    }

    pub(super) fn verdict(self, code: VerdictCode, chain: Option<&CStr>) -> Self {
        self.with(|it| {
            let data = it.nested_data_immediate().push_dreg(Registers::RegVerdict as u32).nested_data();
            chain.into_iter().fold(data.nested_verdict().push_code(code as u32), |verdict, it| verdict.push_chain(it));
        })
    }
}
