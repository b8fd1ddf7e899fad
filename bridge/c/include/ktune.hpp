// The C++17 client of the tuner. docs/c-client.md is its manual. What fails throws a `ktune::Error`.

#ifndef KTUNE_HPP
#define KTUNE_HPP

#include <optional>

#include "ktune/value.hpp"

namespace ktune {

/// Each parameter's name and values.
using Parameters = std::vector<std::pair<std::string, List>>;

struct Job {
    std::string name;
    /// The kernel's text, or a path on the core's machine.
    Value source;
    Value problem_size;
    List arguments;
    Parameters parameters;
    Map options;
};

struct Result {
    /// The winner's record, or nil if no trial passed. With several objectives, a list of the Pareto front's.
    Value best;
    /// A record for each trial.
    List records;
    Value env;
};

struct Trial {
    std::int64_t number;
    Value configuration;
};

namespace detail {

inline void check(ktune_error *error) {
    const std::unique_ptr<ktune_error, decltype(&ktune_free_error)> owned(error, ktune_free_error);
    if (std::exception_ptr original = std::exchange(thrown, nullptr)) std::rethrow_exception(original);
    if (error) throw Error(error->kind, error->message);
}

inline List listed(const Parameters &parameters) {
    List pairs;
    for (const auto &[name, values] : parameters) pairs.emplace_back(List{name, values});
    return pairs;
}

inline Map content(const Job &job) {
    return {{"name", job.name},           {"source", job.source},
            {"problem_size", job.problem_size}, {"arguments", job.arguments},
            {"parameters", listed(job.parameters)}, {"options", job.options}};
}

inline Result result(const Value &reply) {
    return {reply["env"]["best_config"], reply["results"].items(), reply["env"]};
}

} // namespace detail

/// Starts a core or joins one. Copies share the connection, which ends with the last of them.
class Client {
public:
    explicit Client(const ktune_settings &settings = {}) {
        ktune_client *client = nullptr;
        detail::check(ktune_connect(&settings, &client));
        client_.reset(client, ktune_disconnect);
    }

    /// The core builds, verifies and times each variant.
    Result tune(const Job &job) { return detail::result(request("tune", detail::content(job))); }

    /// Launches the kernel once, with one value for each parameter. Gives its arguments as it left them.
    List run(const Job &job) { return request("run", detail::content(job))["arguments"].items(); }

    /// Any request of the protocol.
    Value request(const std::string &type, const Value &content) {
        const ktune_value *result = nullptr;
        ktune_error *error = ktune_request(client_.get(), type.c_str(), content.view(), &result);
        std::shared_ptr<const ktune_value> owner(result, ktune_free_result);
        detail::check(error);
        return {*result, std::move(owner)};
    }

    /// As `ktune_cancel`.
    void cancel() noexcept { ktune_cancel(client_.get()); }

private:
    std::shared_ptr<ktune_client> client_;
};

/// The core suggests, and you measure.
class Search {
public:
    /// `fields` are the other fields of the request `open`, such as `name` or `share`.
    Search(Client client, const Parameters &parameters, Map options = {}, Map fields = {})
        : client_(std::move(client)) {
        fields.emplace_back("parameters", detail::listed(parameters));
        fields.emplace_back("options", std::move(options));
        definition_ = std::move(fields);
        id_ = client_.request("open", definition_)["search"];
    }

    Search(Search &&other) noexcept
        : client_(other.client_), definition_(other.definition_), id_(std::exchange(other.id_, Value())) {}

    ~Search() {
        try {
            if (!id_.is_nil()) close();
        } catch (...) { // The core frees the search with the session.
        }
    }

    /// Nothing, with no trial in flight, means that the search is over.
    std::optional<Trial> ask() {
        const Value trials = request("ask")["trials"];
        if (trials.size() == 0) return std::nullopt;
        return Trial{trials[0]["trial"].as<std::int64_t>(), trials[0]["configuration"]};
    }

    /// Gives whether the trial was recorded as correct, which it is not if its `outputs` were wrong.
    bool tell(const Trial &trial, Map outcome) {
        outcome.emplace_back("trial", trial.number);
        return request("tell", std::move(outcome))["status"].as<std::string>() == "correct";
    }

    bool tell(const Trial &trial, double milliseconds) { return tell(trial, Map{{"time", milliseconds}}); }

    /// The record of the best trial so far, or nil.
    Value best() { return request("best")["best"]; }

    Result close() {
        const Value reply = request("close");
        id_ = Value();
        return detail::result(reply);
    }

private:
    Value request(const std::string &type, Map content = {}) {
        if (id_.is_nil()) throw Error("problem", "This search is closed.");
        content.emplace_back("search", id_);
        return client_.request(type, std::move(content));
    }

    Client client_;
    Value definition_; // It keeps alive the functions that the core may call.
    Value id_;
};

} // namespace ktune

#endif
