// CreateBuffer.map_device, in requests that the resources would not send.
#include <string>

#include "client/cpp/connection.h"
#include "tests/support/checks.h"
#include "tests/support/fixture.h"

namespace stfd::test {
namespace {

v1::BufferInfo CreateMapped(detail::Connection& session, uint64_t size, bool on_host = false,
                            const std::string& name = "") {
  v1::SessionRequest request;
  v1::CreateBuffer& create = *request.mutable_create_buffer();
  create.set_size_bytes(size);
  create.set_home(on_host ? v1::HOME_HOST : v1::HOME_DEVICE);
  create.set_accessibility(on_host ? v1::ACCESSIBILITY_BOTH : v1::ACCESSIBILITY_DEVICE);
  create.set_name(name);
  create.set_map_device(true);
  return session.Call(request).buffer();
}

class MapDevice : public DaemonTest {
 protected:
  std::string backend() const override { return "host"; }
};

class GpuMapDevice : public DaemonTest {
 protected:
  std::string backend() const override { return "cuda"; }
};

TEST_F(MapDevice, IsOnlyForAnUnnamedBufferOnAGpu) {
  detail::Connection session({.socket = daemon().socket()});
  EXPECT_TRUE(Refused({.text = "on the host"}, [&] { CreateMapped(session, 8, true); }));
  EXPECT_TRUE(Refused({.text = "with a name"}, [&] { CreateMapped(session, 8, false, "x"); }));
  EXPECT_TRUE(Refused({.code = ErrorCode::kUnsupported, .text = "only the memory of a GPU"},
                      [&] { CreateMapped(session, 8 << 20); }));
  EXPECT_TRUE(Eventually([&] { return daemon().engine().device_bytes == 0; }));
}

TEST_F(GpuMapDevice, AnAllocationHoldsOnlyOneClientsMappedBuffers) {
  detail::Connection session({.socket = daemon().socket()});
  detail::Connection other({.socket = daemon().socket()});
  v1::SessionRequest unmapped;
  unmapped.mutable_create_buffer()->set_size_bytes(8);
  unmapped.mutable_create_buffer()->set_home(v1::HOME_DEVICE);
  unmapped.mutable_create_buffer()->set_accessibility(v1::ACCESSIBILITY_DEVICE);
  session.Call(unmapped);

  const v1::BufferInfo first = CreateMapped(session, 8);
  const v1::BufferInfo second = CreateMapped(session, 8);
  EXPECT_EQ(first.map_offset_bytes(), 0);
  EXPECT_EQ(second.map_offset_bytes(), 256);
  EXPECT_EQ(second.map_key(), first.map_key());
  EXPECT_NE(CreateMapped(other, 8).map_key(), first.map_key());
  const v1::BufferInfo large = CreateMapped(session, 3 << 20);
  EXPECT_NE(large.map_key(), first.map_key());
  EXPECT_EQ(large.map_size_bytes(), 4 << 20);
}

}  // namespace
}  // namespace stfd::test
