// A first draft of constant and reflect padding, with one mistake left in. See docs/shaders.md.
// padfuzz modes: constant, reflect
// padfuzz pads: positive

struct Axis { size: u32, out_size: u32, before: i32, after: i32 }
struct Params { rank: u32, mode: u32, count: u32, itemsize: u32, fill: array<f32, 4>, axes: array<Axis> }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<storage, read> params: Params;

fn mirror(position: i32, last: u32) -> u32 {
    let i = u32(abs(position));
    return select(i, 2u * last - i, i > last);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let cell = id.y * groups.x * 64u + id.x;
    if cell >= params.count { return; }
    var rest = cell;
    var index = 0u;
    var stride = 1u;
    for (var k = params.rank; k > 0u; k--) {
        let axis = params.axes[k - 1u];
        let position = i32(rest % axis.out_size) - axis.before;
        if params.mode == 0u && (position < 0 || position >= i32(axis.size)) {
            y[cell] = params.fill[0];
            return;
        }
        index += mirror(position, axis.size - 1u) * stride;
        stride *= axis.size;
        rest /= axis.out_size;
    }
    y[cell] = x[index];
}
