//! The benchmark's handlers, with the C library's allocator.

fn main() -> anyhow::Result<()> {
    evenkeel_bench::serve()
}
