// Resources for CCCL's cuda::mr that allocate the daemon's memory, so that a container's storage
// goes into a graph without a copy. Needs CCCL 3.2 and the CUDA headers, but no CUDA compiler.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cuda/memory_resource>
#include <cuda/stream>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "stfd/client.h"
#include "stfd/raw_resource.h"

namespace stfd {

using ::cuda::mr::device_accessible;
using ::cuda::mr::host_accessible;

namespace detail {

template <typename Property, typename... Properties>
concept OneOf = (std::same_as<Property, Properties> || ...);

template <Accessibility Access, typename Property>
concept Grants = (std::same_as<Property, host_accessible> && Access != Accessibility::kDevice) ||
                 (std::same_as<Property, device_accessible> && Access != Accessibility::kHost);

template <typename T>
size_t bytes_of(size_t count) {
  if (count > std::numeric_limits<size_t>::max() / sizeof(T))
    throw Error(ErrorCode::kOutOfMemory, "so many elements fit in no memory");
  return count * sizeof(T);
}

}  // namespace detail

// NOLINTBEGIN(readability-identifier-naming): these are named like their kin in CCCL.

// Satisfies cuda::mr::resource. It is a cheap value, and equals the others of its client and
// device. Any thread may use it. What it has allocated stays valid after the client is gone.
template <Accessibility Access>
class basic_resource {
 public:
  using default_queries =
      std::conditional_t<Access == Accessibility::kBoth,
                         ::cuda::mr::properties_list<host_accessible, device_accessible>,
                         ::cuda::mr::properties_list<std::conditional_t<
                             Access == Accessibility::kHost, host_accessible, device_accessible>>>;

  // For device memory, these throw kUnsupported unless the daemon has a GPU.
  explicit basic_resource(Client& client) : raw_(client, Access, std::nullopt) {}
  basic_resource(Client& client, const Device& device)
    requires(Access == Accessibility::kDevice)
      : raw_(client, Access, device) {}

  // Zeroed, and ready for any stream. Null for no bytes. The alignment is any power of two.
  [[nodiscard]] void* allocate_sync(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
    return raw_.allocate(bytes, alignment);
  }
  [[nodiscard]] void* allocate(::cuda::stream_ref /*stream*/, size_t bytes,
                               size_t alignment = alignof(std::max_align_t)) {
    return raw_.allocate(bytes, alignment);
  }

  // The memory lasts for the launches made so far, and with a stream also for what is in that now.
  // If the pointer is not from this client's resources, the client's next call throws.
  void deallocate_sync(void* pointer, size_t /*bytes*/, size_t /*alignment*/ = 1) noexcept {
    raw_.deallocate(pointer, std::nullopt);
  }
  void deallocate(::cuda::stream_ref stream, void* pointer, size_t /*bytes*/,
                  size_t /*alignment*/ = 1) noexcept {
    raw_.deallocate(pointer, stream.get());
  }

  // Waits until the daemon has back all that this client's resources have deallocated. Without
  // this, what had to wait for a stream goes back at a later allocation or deallocation.
  void trim() { raw_.trim(); }

  // For graphs: contiguous elements anywhere inside one allocation of this client's resources.
  template <Element T>
  View<T> view(const T* first, const Extents& shape) const {
    const AnyView found = raw_.view(first, type_of<T>(), shape);
    return {found.buffer_id(), found.offset_bytes(), shape};
  }
  // Of a container or a span.
  template <typename Elements>
    requires requires(const Elements& elements) { elements.data() + elements.size(); }
  auto view(const Elements& elements) const {
    return view(elements.data(), {static_cast<int64_t>(elements.size())});
  }

  bool operator==(const basic_resource&) const = default;

  template <typename Property>
    requires detail::Grants<Access, Property>
  friend constexpr void get_property(const basic_resource& /*resource*/, Property) noexcept {}

  const detail::Resource& raw() const { return raw_; }

 private:
  detail::Resource raw_;
};

// On a GPU of the daemon's, and mapped for that GPU in this process.
using device_resource = basic_resource<Accessibility::kDevice>;
// On the host. The daemon copies it to a device for the tasks that run there.
using host_resource = basic_resource<Accessibility::kHost>;
// On the host, where the daemon's devices and this process's GPUs address it too.
using host_device_resource = basic_resource<Accessibility::kBoth>;

// Owns zeroed elements. Its properties say who may address them: host_accessible, device_accessible
// or both.
template <Element T, typename... Properties>
  requires(sizeof...(Properties) > 0 &&
           (detail::OneOf<Properties, host_accessible, device_accessible> && ...))
class buffer {
  static constexpr bool kOnHost = detail::OneOf<host_accessible, Properties...>;

 public:
  using value_type = T;

  // With a stream, which must outlive the buffer, the memory lasts for the work in that stream.
  template <Accessibility Access>
    requires(detail::Grants<Access, Properties> && ...)
  buffer(const basic_resource<Access>& resource, size_t count,
         std::optional<CUstream_st*> stream = std::nullopt)
      : resource_(resource.raw()),
        stream_(stream),
        data_(static_cast<T*>(resource_.allocate(detail::bytes_of<T>(count), alignof(T)))),
        size_(count) {}

  buffer(buffer&& other) noexcept : resource_(other.resource_) { take(other); }
  // Properties can be forgotten, but not gained.
  template <typename... Others>
    requires(detail::OneOf<Properties, Others...> && ...)
  buffer(buffer<T, Others...>&& other) noexcept : resource_(other.resource_) {
    take(other);
  }
  buffer& operator=(buffer&& other) noexcept {
    if (this == &other) return *this;
    resource_.deallocate(data_, stream_);
    resource_ = other.resource_;
    take(other);
    return *this;
  }
  ~buffer() { resource_.deallocate(data_, stream_); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  View<T> view() const {
    const AnyView found = resource_.view(data_, type_of<T>(), {static_cast<int64_t>(size_)});
    return {found.buffer_id(), found.offset_bytes(), found.shape()};
  }

  // Touch elements only while no unfinished launch uses them.
  // clang-format off
  T& operator[](size_t index) requires kOnHost { return data_[index]; }
  const T& operator[](size_t index) const requires kOnHost { return data_[index]; }
  T* begin() requires kOnHost { return data_; }
  const T* begin() const requires kOnHost { return data_; }
  T* end() requires kOnHost { return data_ + size_; }
  const T* end() const requires kOnHost { return data_ + size_; }
  // clang-format on

  template <detail::OneOf<Properties...> Property>
  friend constexpr void get_property(const buffer& /*elements*/, Property) noexcept {}

 private:
  template <Element U, typename... Others>
    requires(sizeof...(Others) > 0 &&
             (detail::OneOf<Others, host_accessible, device_accessible> && ...))
  friend class buffer;

  template <typename Other>
  void take(Other& other) noexcept {
    stream_ = other.stream_;
    data_ = std::exchange(other.data_, nullptr);
    size_ = std::exchange(other.size_, 0);
  }

  detail::Resource resource_;
  std::optional<CUstream_st*> stream_;
  T* data_ = nullptr;
  size_t size_ = 0;
};

// For the standard containers, from either resource whose memory the host can address.
template <typename T>
class allocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  template <Accessibility Access>
    requires detail::Grants<Access, host_accessible>
  allocator(const basic_resource<Access>& resource) : resource_(resource.raw()) {}
  template <typename U>
  allocator(const allocator<U>& other) noexcept : resource_(other.raw()) {}

  [[nodiscard]] T* allocate(size_t count) {
    return static_cast<T*>(resource_.allocate(detail::bytes_of<T>(count), alignof(T)));
  }
  void deallocate(T* pointer, size_t /*count*/) noexcept {
    resource_.deallocate(pointer, std::nullopt);
  }

  template <typename U>
  bool operator==(const allocator<U>& other) const {
    return resource_ == other.raw();
  }

  const detail::Resource& raw() const { return resource_; }

 private:
  detail::Resource resource_;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace stfd
