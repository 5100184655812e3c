#pragma once

#include <filesystem>
#include <string_view>

#include "core/descriptor.h"

namespace boxwright {

/// Takes an extension in lower case and without the dot.
bool is_video_extension(std::string_view extension);

/// Whether this is a regular file that starts like a video, or that is named like one and starts
/// like no image. It need not be a whole one.
bool is_video(const std::filesystem::path& path);

/// Whether an MP4, QuickTime or AVI file is shorter than it says. ffmpeg may take a cut between two
/// frames for the end.
bool is_cut_short(const Descriptor& file);

/// ffmpeg's names for the containers that is_video() knows. Its other demuxers include playlists,
/// which would make it open files that nobody named.
inline constexpr const char* kVideoDemuxers =
    "mov,matroska,avi,flv,asf,ogg,mpeg,mpegts,mpegvideo,h264,hevc,mxf,nut,ivf,yuv4mpegpipe,gif";

}  // namespace boxwright
