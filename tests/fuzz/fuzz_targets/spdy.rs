//! SPDY gives the same frames however its bytes are cut into reads, and any data is read back as it was written.

#![no_main]

// The agent keeps these to itself.
#[path = "../../../kubelet/src/http/spdy/dictionary.rs"]
mod dictionary;
#[path = "../../../kubelet/src/http/spdy/frames.rs"]
mod frames;

use std::iter;

use flate2::{Compress, Compression, FlushCompress};
use frames::{Codec, Frame};
use kicksled_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));

/// The headers are stored and not compressed, so that a changed byte changes what they say.
fn plant() {
    let mut deflate = Compress::new(Compression::none(), true);
    deflate.set_dictionary(&dictionary::dictionary()).unwrap();
    let mut payload = Vec::with_capacity(100);
    payload.extend([0, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
    deflate.compress_vec(b"\0\0\0\x01\0\0\0\x04Port\0\0\0\x0280", &mut payload, FlushCompress::Sync).unwrap();
    let open = [&[0x80, 3, 0, 1, 0, 0, 0, payload.len() as u8], &payload[..]].concat();
    let headers = [("port".into(), "80".into())].into();
    assert_eq!(read([&open[..]]), [Frame::Open { stream: 1, headers, is_last: false }]);

    let reply = Codec::new().unwrap().reply(1).unwrap();
    seeds::plant(
        "spdy",
        [[open.into(), frames::ping(), reply, frames::data(1, b"hello", true), frames::reset(1)].concat()],
    );
}

fn check(input: &[u8]) {
    assert_eq!(read([input]), read(input.chunks(1)));
    let data = Frame::Data { stream: 1, bytes: input.to_vec().into(), is_last: true };
    assert_eq!(read([&frames::data(1, input, true)[..]]), [data]);
}

fn read<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<Frame> {
    let mut codec = Codec::new().unwrap();
    let frames = reads.into_iter().flat_map(|bytes| {
        codec.feed(bytes);
        Vec::from_iter(iter::from_fn(|| codec.next_frame()))
    });
    frames.take_while(|frame| *frame != Frame::End).collect()
}
