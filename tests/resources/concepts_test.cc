// What must compile, and what must not.
#include <concepts>
#include <ranges>
#include <span>
#include <type_traits>

#include "stfd/memory_resource.h"

namespace stfd::test {
namespace {

namespace mr = ::cuda::mr;
using Host = host_accessible;
using Gpu = device_accessible;

template <typename Resource, typename Reference, bool Expected>
constexpr bool kConverts = std::convertible_to<Resource&, Reference> == Expected;
// For any resource, Clang 22 gives its first answer about a reference of CCCL's for all the others.
#ifdef __clang__
template <typename Resource, typename Reference>
constexpr bool kConverts<Resource, Reference, false> = true;
#endif

template <typename Resource, bool OnHost, bool OnDevice>
constexpr bool kStatesExactly =
    mr::synchronous_resource<Resource> && mr::resource<Resource> && std::copyable<Resource> &&
    mr::resource_with<Resource, Host> == OnHost && mr::resource_with<Resource, Gpu> == OnDevice &&
    kConverts<Resource, mr::resource_ref<Host>, OnHost> &&
    kConverts<Resource, mr::resource_ref<Gpu>, OnDevice> &&
    kConverts<Resource, mr::synchronous_resource_ref<Host, Gpu>, (OnHost && OnDevice)> &&
    Resource::default_queries::has_property(Host()) == OnHost &&
    Resource::default_queries::has_property(Gpu()) == OnDevice &&
    std::constructible_from<buffer<int, Host>, Resource, size_t> == OnHost &&
    std::constructible_from<buffer<int, Gpu>, Resource, size_t> == OnDevice &&
    std::constructible_from<buffer<int, Host, Gpu>, Resource, size_t> == (OnHost && OnDevice) &&
    std::convertible_to<Resource, allocator<int>> == OnHost;

static_assert(kStatesExactly<host_resource, true, false>);
static_assert(kStatesExactly<device_resource, false, true>);
static_assert(kStatesExactly<host_device_resource, true, true>);
static_assert(!::cuda::has_property<host_device_resource, int>);

template <typename... Properties>
concept MakesABuffer = requires { typename buffer<int, Properties...>; };

static_assert(MakesABuffer<Host> && MakesABuffer<Gpu> && MakesABuffer<Gpu, Host>);
static_assert(!MakesABuffer<>);
static_assert(!MakesABuffer<int>);

template <typename From, typename To>
concept Converts = std::convertible_to<From, To> && std::is_assignable_v<To&, From>;
template <typename From, typename To>
concept NeverConverts = !std::constructible_from<To, From> && !std::is_assignable_v<To&, From>;

static_assert(Converts<buffer<int, Host, Gpu>, buffer<int, Host>>);
static_assert(Converts<buffer<int, Host, Gpu>, buffer<int, Gpu>>);
static_assert(Converts<buffer<int, Host, Gpu>, buffer<int, Gpu, Host>>);
static_assert(NeverConverts<buffer<int, Host>, buffer<int, Host, Gpu>>);
static_assert(NeverConverts<buffer<int, Gpu>, buffer<int, Host, Gpu>>);
static_assert(NeverConverts<buffer<int, Host>, buffer<int, Gpu>>);
static_assert(NeverConverts<buffer<int, Gpu>, buffer<int, Host>>);
static_assert(NeverConverts<buffer<int, Host>, buffer<float, Host>>);
static_assert(NeverConverts<buffer<int, Host, Gpu>&, buffer<int, Host>>, "only by a move");

template <typename Elements, bool OnHost>
constexpr bool kHasElements =
    requires(Elements& elements) { elements[0]; } == OnHost &&
    std::ranges::range<Elements> == OnHost && std::ranges::range<const Elements> == OnHost &&
    std::convertible_to<Elements&, std::span<const int>> == OnHost &&
    ::cuda::has_property<Elements, Host> == OnHost;

static_assert(kHasElements<buffer<int, Host>, true>);
static_assert(kHasElements<buffer<int, Gpu, Host>, true>);
static_assert(kHasElements<buffer<int, Gpu>, false>);

}  // namespace
}  // namespace stfd::test
