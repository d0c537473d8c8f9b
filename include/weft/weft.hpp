/* weft.hpp - the native API of weft for C++20. docs/cxx.md is its manual.
 *
 * A call that fails throws std::system_error. One that takes a deadline may park; it then throws
 * errc::timed_out at the deadline, or errc::operation_canceled once the caller's context is
 * cancelled. An object must outlive the tasks that use it. */
#ifndef WEFT_WEFT_HPP
#define WEFT_WEFT_HPP

#if __cplusplus < 202002L
#error "weft/weft.hpp needs C++20; weft/weft.h serves earlier standards"
#endif

#include <weft/base.hpp>
#include <weft/chan.hpp>
#include <weft/context.hpp>
#include <weft/coro.hpp>
#include <weft/future.hpp>
#include <weft/gen.hpp>
#include <weft/group.hpp>
#include <weft/select.hpp>
#include <weft/task.hpp>
#include <weft/timer.hpp>

#endif
