#pragma once

#include "client/poolctl/cli.hpp"

namespace poold::ctl {

extern const Command submit_command, map_command, status_command, list_command, show_command, logs_command,
    wait_command, cancel_command, retry_command, prioritize_command, batches_command, handlers_command,
    schedules_command, pause_command, resume_command, resize_command, reload_command, prune_command,
    backup_command, start_command, stop_command, stop_wait_command, top_command, events_command,
    dashboard_command;

}  // namespace poold::ctl
