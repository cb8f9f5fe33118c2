//! The benchmark's handlers, with the allocator that the docs advise.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    evenkeel_bench::serve()
}
