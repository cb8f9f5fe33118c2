//! Where a JSON value ends.

use wide::u8x16;

/// As many bytes as a mask has bits.
const BLOCK: usize = 64;

/// The length of the value that `json` starts with, if it has one.
pub(super) fn length_of_value(json: &[u8]) -> Option<usize> {
    match json.first()? {
        b'"' => length_of_string(json),
        b'{' | b'[' => extent_of_nested(json).map(|extent| extent.length),
        _ => {
            let is_after = |byte: &u8| b",]}".contains(byte) || byte.is_ascii_whitespace();
            json.iter().position(is_after).filter(|&length| length > 0)
        }
    }
}

fn length_of_string(json: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// How far a map or a list reaches.
pub(super) struct Extent {
    length: usize,
    pub depth: usize,
}

/// Kubernetes objects are mostly short strings, and a branch for each is what makes a scan slow. So this
/// takes a block at a time, as masks with a bit for each byte, and visits only the brackets.
pub(super) fn extent_of_nested(json: &[u8]) -> Option<Extent> {
    let (mut depth, mut deepest, mut strings) = (0_isize, 0, Strings::default());
    for (index, bytes) in json.chunks(BLOCK).enumerate() {
        let block = Block::of(bytes);
        let outside = !strings.mask_of(&block);
        let opens = block.mask_of([b'{', b'[']);
        let mut brackets = (opens | block.mask_of([b'}', b']'])) & outside;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            depth += if (opens >> at) & 1 == 1 { 1 } else { -1 };
            deepest = deepest.max(depth);
            if depth == 0 {
                let length = index * BLOCK + at as usize + 1;
                return Some(Extent { length, depth: deepest.unsigned_abs() });
            }
            brackets &= brackets - 1;
        }
    }
    None
}

struct Block([u8x16; BLOCK / 16]);

impl Block {
    fn of(bytes: &[u8]) -> Self {
        let whole = <[u8; BLOCK]>::try_from(bytes).unwrap_or_else(|_| {
            let mut padded = [b' '; BLOCK];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        });
        let (lanes, _) = whole.as_chunks();
        Self(std::array::from_fn(|index| u8x16::from_array(lanes[index])))
    }

    /// The bytes that are one of `wanted`.
    fn mask_of<const N: usize>(&self, wanted: [u8; N]) -> u64 {
        let mut mask = 0;
        for (index, lane) in self.0.iter().enumerate() {
            let is = |found: u8x16, byte: u8| found | lane.simd_eq(u8x16::splat(byte));
            let found = wanted.into_iter().fold(u8x16::splat(0), is);
            mask |= u64::from(found.to_bitmask()) << (16 * index);
        }
        mask
    }
}

/// How the next block begins.
#[derive(Default)]
struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

impl Strings {
    /// The bytes of the next block that are in a string.
    fn mask_of(&mut self, block: &Block) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.is_escaped));
        let mut backslashes = block.mask_of([b'\\']) & !escaped;
        while backslashes != 0 {
            let first: u64 = 1 << backslashes.trailing_zeros();
            escaped |= first << 1;
            self.is_escaped = first << 1 == 0;
            backslashes &= !(first | escaped);
        }
        // Each bit becomes whether there is an odd number of quotes up to it.
        let mut inside = (block.mask_of([b'"']) & !escaped) ^ u64::from(self.is_inside);
        for shift in [1, 2, 4, 8, 16, 32] {
            inside ^= inside << shift;
        }
        self.is_inside = inside >> (BLOCK - 1) == 1;
        inside
    }
}
