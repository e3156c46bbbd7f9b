/* A stand-in for dxcore.dll, which is a stub in Wine 10.
 *
 * DirectML's callers look for a GPU through DXCore. This offers them exactly one:
 * DXGI's first adapter, reported as hardware. It takes no part in computing results.
 *
 * The factory, the list and the adapter are static objects in a DLL that is never
 * unloaded, so nothing counts references. */

#define COBJMACROS
#define INITGUID
#include <windows.h>
#include <d3d12.h>
#include <dxgi.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

DEFINE_GUID(IID_Factory, 0x78ee5945, 0xc36e, 0x4b13, 0xa6, 0x69, 0x00, 0x5d, 0xd1, 0x1c, 0x0f, 0x06);
DEFINE_GUID(IID_List, 0x526c7776, 0x40e9, 0x459b, 0xb7, 0x11, 0xf3, 0x2a, 0xd7, 0x6d, 0xfc, 0x28);
DEFINE_GUID(IID_Adapter, 0xf0db4c7f, 0xfe5a, 0x42a2, 0xbd, 0x62, 0xf2, 0xa6, 0xcf, 0x6f, 0xc8, 0x3e);

/* DXCoreAdapterProperty */
enum {
    INSTANCE_LUID = 0,
    DRIVER_VERSION = 1,
    DRIVER_DESCRIPTION = 2,
    HARDWARE_ID = 3,
    DEDICATED_ADAPTER_MEMORY = 7,
    DEDICATED_SYSTEM_MEMORY = 8,
    SHARED_SYSTEM_MEMORY = 9,
    IS_HARDWARE = 11,
    IS_INTEGRATED = 12,
    IS_DETACHABLE = 13,
};

/* ID3D12Device5::EnumerateMetaCommands */
enum { ENUMERATE_META_COMMANDS_SLOT = 59 };

/* Win64 has one calling convention, in which the caller owns the arguments. A method
 * may therefore leave out the trailing arguments that it ignores. */
typedef struct {
    void *const *methods;
    const GUID *iid;
} Object;

static Object factory, list, adapter;

static IDXGIAdapter1 *dxgi_adapter;
static DXGI_ADAPTER_DESC1 dxgi_desc;

/* Wine calls a device that it does not know a GeForce, which would mislead in a report. */
static const char description[] = "llvmpipe under Wine";

static bool yes(void) { return true; }
static bool no(void) { return false; }
static uint32_t one(void) { return 1; }
static HRESULT done(void) { return S_OK; }
static HRESULT unsupported(void) { return DXGI_ERROR_UNSUPPORTED; }

static HRESULT query(Object *self, REFIID iid, void **out)
{
    if (!out)
        return E_POINTER;
    if (IsEqualGUID(iid, &IID_IUnknown) || IsEqualGUID(iid, self->iid)) {
        *out = self;
        return S_OK;
    }
    /* Wine's D3D12CreateDevice accepts whatever answers as a DXGI adapter. */
    if (self == &adapter)
        return IDXGIAdapter1_QueryInterface(dxgi_adapter, iid, out);
    *out = NULL;
    return E_NOINTERFACE;
}

static HRESULT get_factory(Object *self, REFIID iid, void **out)
{
    return query(&factory, iid, out);
}

/* IDXCoreAdapter */

typedef struct {
    const void *data; /* NULL where the property is not supported */
    size_t size;
} Property;

#define PROPERTY(value) ((Property){&(value), sizeof(value)})

static Property find_property(uint32_t property)
{
    static const bool is = true, is_not = false;
    static const uint64_t driver_version = 1;

    switch (property) {
    case INSTANCE_LUID: return PROPERTY(dxgi_desc.AdapterLuid);
    case DRIVER_VERSION: return PROPERTY(driver_version);
    case DRIVER_DESCRIPTION: return PROPERTY(description);
    /* Vendor, device, subsystem and revision lie in the same order in both APIs. */
    case HARDWARE_ID: return (Property){&dxgi_desc.VendorId, 4 * sizeof(UINT)};
    case DEDICATED_ADAPTER_MEMORY: return PROPERTY(dxgi_desc.DedicatedVideoMemory);
    case DEDICATED_SYSTEM_MEMORY: return PROPERTY(dxgi_desc.DedicatedSystemMemory);
    case SHARED_SYSTEM_MEMORY: return PROPERTY(dxgi_desc.SharedSystemMemory);
    case IS_HARDWARE: return PROPERTY(is); /* callers skip software adapters */
    case IS_INTEGRATED:
    case IS_DETACHABLE: return PROPERTY(is_not);
    default: return (Property){NULL, 0};
    }
}

static bool is_property_supported(Object *self, uint32_t property)
{
    return find_property(property).data != NULL;
}

static HRESULT get_property(Object *self, uint32_t property, size_t size, void *out)
{
    Property found = find_property(property);
    if (!found.data)
        return DXGI_ERROR_UNSUPPORTED;
    if (!out)
        return E_POINTER;
    if (size < found.size)
        return E_INVALIDARG;
    memcpy(out, found.data, found.size);
    return S_OK;
}

static HRESULT get_property_size(Object *self, uint32_t property, size_t *size)
{
    Property found = find_property(property);
    if (!size)
        return E_POINTER;
    *size = found.size;
    return found.data ? S_OK : DXGI_ERROR_UNSUPPORTED;
}

static void *const adapter_methods[] = {
    query, one, one, /* IUnknown */
    yes,             /* IsValid */
    yes,             /* IsAttributeSupported */
    is_property_supported,
    get_property,
    get_property_size,
    no,          /* IsQueryStateSupported */
    unsupported, /* QueryState */
    no,          /* IsSetStateSupported */
    unsupported, /* SetState */
    get_factory,
};

/* IDXCoreAdapterList */

static HRESULT get_adapter(Object *self, uint32_t index, REFIID iid, void **out)
{
    return index == 0 ? query(&adapter, iid, out) : E_INVALIDARG;
}

static void *const list_methods[] = {
    query, one, one, /* IUnknown */
    get_adapter,
    one, /* GetAdapterCount */
    no,  /* IsStale */
    get_factory,
    done, /* Sort */
    yes,  /* IsAdapterPreferenceSupported */
};

/* IDXCoreAdapterFactory */

static HRESULT create_adapter_list(Object *self, uint32_t count, const GUID *attributes,
                                   REFIID iid, void **out)
{
    return query(&list, iid, out);
}

static HRESULT get_adapter_by_luid(Object *self, const LUID *luid, REFIID iid, void **out)
{
    bool ours = memcmp(luid, &dxgi_desc.AdapterLuid, sizeof *luid) == 0;
    return ours ? query(&adapter, iid, out) : E_INVALIDARG;
}

static void *const factory_methods[] = {
    query, one, one, /* IUnknown */
    create_adapter_list,
    get_adapter_by_luid,
    no,          /* IsNotificationTypeSupported */
    unsupported, /* RegisterEventNotification */
    unsupported, /* UnregisterEventNotification */
};

static Object adapter = {adapter_methods, &IID_Adapter};
static Object list = {list_methods, &IID_List};
static Object factory = {factory_methods, &IID_Factory};

/* Start-up */

static HRESULT enumerate_no_meta_commands(void *device, UINT *count)
{
    if (!count)
        return E_INVALIDARG;
    *count = 0;
    return S_OK;
}

/* Wine answers E_NOTIMPL, at which DirectML gives up. Told of no vendor kernels, it
 * uses its own shaders. All devices share one vtable, so one patch serves them all. */
static bool patch_meta_commands(void)
{
    ID3D12Device *device;
    DWORD protection;

    if (FAILED(D3D12CreateDevice((IUnknown *)dxgi_adapter, D3D_FEATURE_LEVEL_11_0,
                                 &IID_ID3D12Device, (void **)&device)))
        return false;
    void **slot = (void **)device->lpVtbl + ENUMERATE_META_COMMANDS_SLOT;
    bool writable = VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &protection);
    if (writable) {
        *slot = enumerate_no_meta_commands;
        VirtualProtect(slot, sizeof *slot, protection, &protection);
    }
    ID3D12Device_Release(device);
    return writable;
}

static bool open_adapter(void)
{
    IDXGIFactory1 *dxgi;

    if (FAILED(CreateDXGIFactory1(&IID_IDXGIFactory1, (void **)&dxgi)))
        return false;
    HRESULT result = IDXGIFactory1_EnumAdapters1(dxgi, 0, &dxgi_adapter);
    IDXGIFactory1_Release(dxgi);
    return SUCCEEDED(result) && SUCCEEDED(IDXGIAdapter1_GetDesc1(dxgi_adapter, &dxgi_desc));
}

/* The patched vtable points into this DLL, and callers free it once they have an adapter. */
static bool pin_in_memory(void)
{
    HMODULE self;
    return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                              (LPCWSTR)&factory, &self);
}

static BOOL CALLBACK start(INIT_ONCE *once, void *parameter, void **context)
{
    return pin_in_memory() && open_adapter() && patch_meta_commands();
}

__declspec(dllexport) HRESULT WINAPI DXCoreCreateAdapterFactory(REFIID iid, void **out)
{
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;

    if (!InitOnceExecuteOnce(&once, start, NULL, NULL))
        return DXGI_ERROR_UNSUPPORTED;
    return query(&factory, iid, out);
}
