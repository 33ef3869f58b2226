// The library's side of Protocol.h: which run this is, the notes for the tool, and the records for later runs.
#pragma once

#include "Execution/Vetting/Findings.h"
#include "Execution/Vetting/Protocol.h"

#include <filesystem>

namespace lockstep::vetting
{
Run CurrentRun();

/// These follow the launcher, so they also hold for a program that has not joined the job.
size_t OwnRank();
size_t LaunchedWorkers();

/// Returns whether an earlier run has shown that the program makes no step.
bool MakesNoSteps();

size_t StepsSoFar();
void CountStep();

/// Returns false after the last step that the tool has asked for, and while the calling thread is inside a check.
bool MayCheck();

void WriteNote(Note::Kind kind, const std::string& topic, const std::string& subject, const std::string& message = {});

/// Runs a check and reports its finding. The check returns nullopt if a later run must finish it.
void RunCheck(const std::string& topic, const std::string& subject,
              const std::function<std::optional<Finding>()>& check);

/// Returns the name of the class of an object that the user wrote, or nullopt for one of the library's classes.
std::optional<std::string> UserClassOf(const std::type_info& type);

/// Returns the subject for this rank's next object of a class. Every run must meet the objects in the same order.
std::string NextSubject(const std::string& name);

void SaveRecord(const std::string& name, const Dictionary& record);
std::optional<Dictionary> LoadRecord(const std::string& name);
} // namespace lockstep::vetting
