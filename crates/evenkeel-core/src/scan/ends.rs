//! Where a JSON value ends.

use wide::u8x16;

/// As many bytes as a mask has bits.
const BLOCK: usize = 64;

/// The only bit in which a brace differs from a square bracket.
const CURLY: u8 = b'{' ^ b'[';

/// How far a value reaches.
pub(super) struct Extent {
    pub length: usize,
    /// How many maps and lists it has, one inside the other.
    pub depth: usize,
}

/// That of the value that `json` starts with, if it has one.
pub(super) fn extent_of_value(json: &[u8]) -> Option<Extent> {
    let length = match json.first()? {
        b'{' | b'[' => return extent_of_nested(json),
        b'"' => length_of_string(json)?,
        _ => {
            let is_after = |byte: &u8| b",]}".contains(byte) || byte.is_ascii_whitespace();
            json.iter().position(is_after).filter(|&length| length > 0)?
        }
    };
    Some(Extent { length, depth: 0 })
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

/// Kubernetes objects are mostly short strings, and a branch for each is what makes a scan slow. So this
/// takes a block at a time, as masks with a bit for each byte, and visits only the brackets.
fn extent_of_nested(json: &[u8]) -> Option<Extent> {
    let (mut depth, mut deepest, mut strings) = (0_isize, 0, Strings::default());
    for (index, bytes) in json.chunks(BLOCK).enumerate() {
        let block = Block::of(bytes);
        let outside = !strings.mask_of(&block);
        let braced = Block(block.0.map(|lane| lane | u8x16::splat(CURLY)));
        let opens = braced.mask_of(b'{');
        let mut brackets = (opens | braced.mask_of(b'}')) & outside;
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

    /// The bytes that are `wanted`.
    fn mask_of(&self, wanted: u8) -> u64 {
        let mut mask = 0;
        for (index, lane) in self.0.iter().enumerate() {
            mask |= u64::from(lane.simd_eq(u8x16::splat(wanted)).to_bitmask()) << (16 * index);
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
        let mut backslashes = block.mask_of(b'\\') & !escaped;
        while backslashes != 0 {
            let first: u64 = 1 << backslashes.trailing_zeros();
            escaped |= first << 1;
            self.is_escaped = first << 1 == 0;
            backslashes &= !(first | escaped);
        }
        // Each bit becomes whether there is an odd number of quotes up to it.
        let mut inside = (block.mask_of(b'"') & !escaped) ^ u64::from(self.is_inside);
        for shift in [1, 2, 4, 8, 16, 32] {
            inside ^= inside << shift;
        }
        self.is_inside = inside >> (BLOCK - 1) == 1;
        inside
    }
}
