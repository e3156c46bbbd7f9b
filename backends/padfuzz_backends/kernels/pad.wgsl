// Padding for every mode, rank and dtype. One invocation writes one 32-bit word of the output,
// so elements narrower than a word need no atomics.

struct Axis { size: i32, out_size: i32, before: i32, after: i32 }

struct Params {
    rank: u32,
    mode: u32,  // 0 constant, 1 edge, 2 wrap, 3 symmetric, 4 reflect
    count: u32,  // output elements
    itemsize: u32,  // bytes
    fill: array<u32, 4>,
    axes: array<Axis>,
}

@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<storage, read> params: Params;

// Some drivers get % wrong for a negative left side, so it only ever sees unsigned values.
fn modulo(i: i32, n: i32) -> i32 {
    if i >= 0 { return i32(u32(i) % u32(n)); }
    return n - 1 - i32(u32(-1 - i) % u32(n));
}

// The position in an axis of n cells that position i copies, or -1 for the fill.
fn fold(i: i32, n: i32) -> i32 {
    if i >= 0 && i < n { return i; }
    switch params.mode {
        case 1u: { return clamp(i, 0, n - 1); }
        case 2u: { return modulo(i, n); }
        case 4u: {
            let period = max(2 * n - 2, 1);
            let at = modulo(i, period);
            return min(at, period - at);
        }
        case 3u: {
            let at = modulo(i, 2 * n);
            return min(at, 2 * n - 1 - at);
        }
        default: { return -1; }
    }
}

// The input element that an output element copies, or -1 for the fill.
fn source(element: u32) -> i32 {
    var rest = element;
    var index = 0;
    var stride = 1;
    for (var k = params.rank; k > 0u; k--) {
        let axis = params.axes[k - 1u];
        let at = fold(i32(rest % u32(axis.out_size)) - axis.before, axis.size);
        if at < 0 { return -1; }
        index += at * stride;
        stride *= axis.size;
        rest /= u32(axis.out_size);
    }
    return index;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let word = id.y * groups.x * 64u + id.x;
    if word >= arrayLength(&y) { return; }
    if params.itemsize >= 4u {
        let words = params.itemsize / 4u;
        let origin = source(word / words);
        if origin < 0 {
            y[word] = params.fill[word % words];
        } else {
            y[word] = x[u32(origin) * words + word % words];
        }
        return;
    }
    let lanes = 4u / params.itemsize;
    let width = 8u * params.itemsize;
    var bits = 0u;
    for (var lane = 0u; lane < lanes && word * lanes + lane < params.count; lane++) {
        let origin = source(word * lanes + lane);
        var item = params.fill[0];
        if origin >= 0 {
            item = extractBits(x[u32(origin) / lanes], u32(origin) % lanes * width, width);
        }
        bits = insertBits(bits, item, lane * width, width);
    }
    y[word] = bits;
}
